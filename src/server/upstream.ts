import { pipeline, type Readable } from 'node:stream'
import { createBrotliDecompress, createUnzip } from 'node:zlib'
import { context, ROOT_CONTEXT } from '@opentelemetry/api'
import { buildConnector, EnvHttpProxyAgent } from 'undici'
import type { Json } from '../util/json.js'
import { NO_MORE } from '../util/stream-lifetime.js'
import { HttpError, refusedKey, silence } from './errors.js'
import { hasOwnKey, toReturnedHeaders, toUpstreamHeaders } from './headers.js'
import type { Keys } from './keys.js'
import type { ServedRequest } from './served-request.js'
import type { Upstream } from './upstream-options.js'

let pool: EnvHttpProxyAgent | undefined

function openPool(): EnvHttpProxyAgent {
  const connect = buildConnector({})
  // An idle socket would keep the context of the request that opened it, with all its spans.
  return new EnvHttpProxyAgent({
    connect: (options, done) => context.with(ROOT_CONTEXT, connect, undefined, options, done),
  })
}

interface Outgoing {
  readonly served: ServedRequest
  readonly keys: Keys
  readonly body?: Uint8Array | undefined
  /** Default: the request's own. */
  readonly asked?: URL | undefined
  readonly signal: AbortSignal
}

export async function sendUpstream(
  upstream: Upstream,
  { served, keys, body, signal, asked = served.url }: Outgoing,
) {
  const { url, idleTimeoutMs } = upstream
  const { request, protocol } = served
  const { pathname, searchParams } = asked
  const keyHeader = pathname.startsWith('/openai/') ? 'api-key' : protocol.keyHeader
  const headers = toUpstreamHeaders(request.headers, upstream, keys, keyHeader)
  if (body) headers['content-type'] = 'application/json'
  // Gemini also takes a key in the query.
  const key = searchParams.get('key')
  if (key !== null && (hasOwnKey(upstream) || keys.has(key))) searchParams.delete('key')
  const query = [url.search.slice(1), asked.search.slice(1)].filter(Boolean).join('&')
  const path = toUpstreamPath(url.pathname, pathname.replace(/\/$/, ''))
  const timeout = Number.isFinite(idleTimeoutMs) ? idleTimeoutMs : 0
  function explain(error: Json): never {
    throw /^UND_ERR_(?:HEADERS|BODY)_TIMEOUT$/.test(error?.code) ? silence(idleTimeoutMs) : error
  }

  pool ??= openPool()
  const response = await pool
    .request({
      origin: url.origin,
      path: query ? `${path}?${query}` : path,
      method: request.method,
      headers,
      body,
      signal,
      headersTimeout: timeout,
      bodyTimeout: timeout,
    })
    .catch(explain)
  const { statusCode: status } = response
  const problem = findProblem(status, hasOwnKey(upstream))
  if (problem) {
    void response.body.dump()
    throw Object.assign(problem, { provider: { status } })
  }
  const chunks = decompress(response.body, response.headers['content-encoding'])[
    Symbol.asyncIterator
  ]()
  const bytes: AsyncIterableIterator<Uint8Array> = {
    [Symbol.asyncIterator]: () => bytes,
    next: () => chunks.next().catch(explain),
    async return() {
      response.body.destroy()
      return NO_MORE
    },
  }
  return { status, headers: toReturnedHeaders(response.headers), bytes }
}

/** The base URL stands for a client's `/v1`. Any other start, such as Azure's `/openai`, takes the place of the base's own. */
function toUpstreamPath(base: string, path: string): string {
  const root = base.replace(/\/+$/, '')
  if (path.startsWith('/v1/') && !path.includes(':')) return root + path.slice('/v1'.length)
  // A base that names a project on Vertex leaves the client no choice of it.
  if (/\/projects\/[^/]+\/locations\/[^/]+$/.test(root))
    return root + path.replace(/^\/v1\w*(?:\/projects\/[^/]+\/locations\/[^/]+)?/i, '')
  return root.replace(/(?:\/openai)?(?:\/v1\w*)?$/, '') + path
}

function findProblem(status: number, hasKey: boolean): HttpError | undefined {
  // A client that followed it would be out of the rails' reach.
  if (status >= 300 && status < 400)
    return new HttpError(
      502,
      'upstream_error',
      `The model's provider answered ${status}, a redirect.`,
    )
  // The provider's message would quote a part of that key.
  return status === 401 && hasKey ? refusedKey() : undefined
}

function decompress(body: Readable, encoding: string | string[] | undefined): Readable {
  if (!encoding || encoding === 'identity') return body
  return pipeline(body, encoding === 'br' ? createBrotliDecompress() : createUnzip(), () => {})
}
