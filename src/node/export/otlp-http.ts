import { gzipSync } from 'node:zlib'
import { sdk } from '#sdk'
import { SCOPE_NAME, VERSION } from '../../telemetry/names.js'
import { info } from '../../util/terminal.js'
import { truncate } from '../../util/text.js'
import { type Answer, type Post, post } from './post.js'
import { fromAnswer, fromFailure, fromRefusal, fromUnwritable, type Sender } from './sender.js'
import { readOtlpHeaders, readOtlpTls } from './settings.js'
import type { BackendAnswer, Item, Signal } from './signals.js'

export function createHttpSender(signal: Signal, protocol: string, timeoutMillis = 10_000): Sender {
  const path = `v1/${signal.name.toLowerCase()}`
  const config = sdk.otlpHttp().convertLegacyHttpOptions({ timeoutMillis }, signal.name, path, {})
  const agent = config.agentFactory(new URL(config.url).protocol)
  const ownHeaders = readOtlpHeaders(signal.name)
  const { json, protobuf } = signal.codecs()
  let usesJson = protocol === 'http/json'

  function toPost(items: Item[]): Post {
    const body = (usesJson ? json : protobuf).serializeRequest(items) as Uint8Array
    const gzips = config.compression === 'gzip'
    const headers = {
      'user-agent': `${SCOPE_NAME}/${VERSION}`,
      ...ownHeaders,
      'content-type': usesJson ? 'application/json' : 'application/x-protobuf',
      ...(gzips && { 'content-encoding': 'gzip' }),
    }
    return { url: config.url, headers, body: gzips ? gzipSync(body) : body }
  }

  /** `undefined` for what is no OTLP answer, such as the page of a UI or of a sign-in. */
  function readAnswer(type: string, bytes: Answer['bytes']): BackendAnswer | undefined {
    if (bytes === 'too large' || /html/i.test(type)) return undefined
    if (bytes === 'cut' || bytes.length === 0) return {}
    try {
      const isProtobuf = /protobuf/i.test(type) || (!usesJson && !/json|^text/i.test(type))
      // Not the SDK's reader of JSON, which takes whatever does not parse for a success.
      const answer = isProtobuf ? protobuf.deserializeResponse(bytes) : JSON.parse(String(bytes))
      return answer?.constructor === Object ? answer : undefined
    } catch {
      return undefined
    }
  }

  const send: Sender['send'] = async (items, onWritten) => {
    const isJson = usesJson
    let request: Post
    try {
      request = toPost(items)
    } catch (error) {
      return fromUnwritable(error)
    }
    const options = { agent: await agent, timeoutMs: config.timeoutMillis }
    const { response, bytes } = await post(request, options, onWritten)
    const { statusCode: status = 0, statusMessage, headers } = response
    if (status === 415 && isJson) {
      if (usesJson) info(`the backend takes no JSON, so ${signal.noun}s now go as protobuf`)
      usesJson = false
      return send(items, onWritten)
    }
    if (status >= 300) return fromRefusal({ response, bytes })
    const type = headers['content-type'] ?? ''
    const answer = readAnswer(type, bytes)
    if (answer) return fromAnswer(answer)
    const what = bytes === 'too large' ? 'more than 4 MiB' : truncate(type || 'a body', 60)
    return {
      next: 'drop',
      cause: `it answered ${status} ${statusMessage} with ${what}, which is not OTLP; check the endpoint`,
    }
  }

  return {
    send: (...args) => send(...args).catch(fromFailure),
    toLastPost: (items) => ({ ...toPost(items), tls: readOtlpTls(signal.name) }),
    shutdown: async () => (await agent).destroy(),
  }
}
