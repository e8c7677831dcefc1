/** Sends requests on to the provider that a configuration names. */
import { pipeline, type Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { createBrotliDecompress, createUnzip } from 'node:zlib'
import { EnvHttpProxyAgent } from 'undici'
import { z } from 'zod'
import { readEvents } from '../wire/events.js'
import { type Answer, isEventStream } from '../wire/exchange.js'
import { HttpError, refusedKey } from './errors.js'
import type { Keys } from './keys.js'
import type { ServedRequest } from './served-request.js'

/** A provider that the server is a proxy for. */
export interface UpstreamOptions {
  /** Its base URL, such as `https://api.openai.com/v1`. */
  url: string | URL
  /** The key for it. Default: each client's own goes on. */
  apiKey?: string | undefined
}

export const aKey = z
  .string()
  .trim()
  .regex(/^[!-~]+$/, 'expected printable ASCII with no spaces')

export const upstreamSchema = z.strictObject({
  url: z.preprocess(
    String,
    z
      .url({ protocol: /^https?$/, error: 'expected an http or https URL', abort: true })
      .transform((url) => new URL(url))
      .refine(
        (url) => !url.username && !url.password,
        'expected the key in apiKey, not in the URL',
      ),
  ),
  apiKey: aKey.optional(),
})

export type Upstream = z.output<typeof upstreamSchema>

/** Only these go on. Any other could carry an ID, or tell a gateway upstream to call another host. */
const SENT =
  /^(?:accept|user-agent|idempotency-key|http-referer|x-title|(?:anthropic|openai|x-stainless)-.+)$/
const CREDENTIALS = /^(?:authorization|(?:x-)?api-key|openai-(?:organization|project))$/
/** These are about one connection, or one host. */
const NOT_RETURNED =
  /^(?:connection|keep-alive|transfer-encoding|content-(?:length|encoding)|set-cookie|alt-svc|strict-transport-security|upgrade|trailer|proxy-.+)$/

let pool: EnvHttpProxyAgent | undefined

interface Outgoing {
  readonly served: ServedRequest
  readonly keys: Keys
  readonly body: Uint8Array | string
  readonly streams: boolean
  readonly signal: AbortSignal
}

/** The provider's headers are added to `returned`. */
export async function sendUpstream(
  { url, apiKey }: Upstream,
  { served: { request, route, protocol }, keys, body, streams, signal }: Outgoing,
  returned: Record<string, string>,
): Promise<Answer> {
  const headers: Record<string, string> = { 'content-type': 'application/json' }
  for (const [name, value] of request.headers)
    if (CREDENTIALS.test(name) ? !apiKey && !keys.has(value) : SENT.test(name))
      headers[name] = value
  if (apiKey && protocol.provider === 'anthropic') headers['x-api-key'] = apiKey
  else if (apiKey) headers.authorization = `Bearer ${apiKey}`
  const path = url.pathname.replace(/\/+$/, '') + route.slice('/v1'.length)
  const query = [url.search.slice(1), /\?([^#]*)/.exec(request.url)?.[1]].filter(Boolean).join('&')

  // A model may think for many minutes. The client's own timeout ends the request.
  pool ??= new EnvHttpProxyAgent({ headersTimeout: 0, bodyTimeout: 0 })
  const response = await pool.request({
    origin: url.origin,
    path: query ? `${path}?${query}` : path,
    method: 'POST',
    headers,
    body,
    signal,
  })
  const { statusCode: status } = response
  const problem = findProblem(status, apiKey)
  if (problem) {
    void response.body.dump()
    throw Object.assign(problem, { provider: { status } })
  }
  for (const [name, value] of Object.entries(response.headers))
    if (!NOT_RETURNED.test(name)) returned[name] = String(value)
  const bytes = decompress(response.body, response.headers['content-encoding'])
  return status < 300 && isEventStream(returned['content-type'], streams)
    ? { status, events: readEvents(bytes) }
    : { status, text: await text(bytes) }
}

function findProblem(status: number, apiKey: string | undefined): HttpError | undefined {
  // A client that followed it would be out of the rails' reach.
  if (status >= 300 && status < 400)
    return new HttpError(
      502,
      'upstream_error',
      `The model's provider answered ${status}, a redirect.`,
    )
  // The provider's message would quote a part of that key.
  return status === 401 && apiKey ? refusedKey() : undefined
}

function decompress(body: Readable, encoding: string | string[] | undefined): Readable {
  if (!encoding || encoding === 'identity') return body
  return pipeline(body, encoding === 'br' ? createBrotliDecompress() : createUnzip(), () => {})
}
