/**
 * OTLP over HTTP, with the SDK's configuration and serializers. The SDK's own transport cannot serve:
 * its sockets and retries keep a finished process alive, and it hides `partialSuccess`.
 */
import type { IncomingMessage } from 'node:http'
import { gzipSync } from 'node:zlib'
import { sdk } from '#sdk'
import { SCOPE_NAME, VERSION } from '../../telemetry/names.js'
import { info, messageOf } from '../../util/terminal.js'
import { truncate } from '../../util/text.js'
import { type Delivery, fromAnswer, fromStatus, fromUnwritable, type Sender } from './sender.js'
import type { BackendAnswer, Signal } from './signals.js'

/** A socket that is still connecting keeps the process alive, whatever is done to it. */
const CONNECT_TIMEOUT_MS = 2000
const MAX_ANSWER_BYTES = 4 * 2 ** 20

export function createHttpSender(signal: Signal, protocol: string, timeoutMillis = 10_000): Sender {
  const path = `v1/${signal.name.toLowerCase()}`
  const config = sdk.otlpHttp().convertLegacyHttpOptions({ timeoutMillis }, signal.name, path, {})
  const url = new URL(config.url)
  const agent = config.agentFactory(url.protocol)
  const { json, protobuf } = signal.codecs()
  let usesJson = protocol === 'http/json'

  async function post(
    body: Uint8Array,
    type: string,
    onWritten: () => void,
  ): Promise<[IncomingMessage, Buffer | undefined]> {
    // Not at the top, which would load `http` before its instrumentation could see that.
    const { request } = await (url.protocol === 'http:'
      ? import('node:http')
      : import('node:https'))
    const gzips = config.compression === 'gzip'
    const headers = {
      'user-agent': `${SCOPE_NAME}/${VERSION}`,
      ...(await config.headers()),
      'content-type': type,
      ...(gzips && { 'content-encoding': 'gzip' }),
    }
    const sent = request(url, { method: 'POST', agent: await agent, headers })
    const giveUp = (ms: number) => sent.destroy(new Error(`no answer within ${ms} ms`))
    const timers = [
      setTimeout(giveUp, config.timeoutMillis, config.timeoutMillis).unref(),
      setTimeout(
        () => sent.socket?.connecting && giveUp(CONNECT_TIMEOUT_MS),
        CONNECT_TIMEOUT_MS,
      ).unref(),
    ]
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        sent
          .on('socket', (socket) => socket.unref())
          .on('response', resolve)
          .on('error', reject)
        sent.end(gzips ? gzipSync(body) : body, onWritten)
      })
      return [response, await readUpToLimit(response)]
    } finally {
      timers.forEach(clearTimeout)
    }
  }

  /** `undefined` for what is no OTLP answer, such as the page of a UI or of a sign-in. */
  function readAnswer(type: string, bytes: Buffer | undefined): BackendAnswer | undefined {
    if (!bytes || /html/i.test(type)) return undefined
    if (bytes.length === 0) return {}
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
    let body: Uint8Array
    try {
      body = (isJson ? json : protobuf).serializeRequest(items) as Uint8Array
    } catch (error) {
      return fromUnwritable(error)
    }
    const [{ statusCode: status = 0, statusMessage, headers }, bytes] = await post(
      body,
      isJson ? 'application/json' : 'application/x-protobuf',
      onWritten,
    )
    if (status === 415 && isJson) {
      if (usesJson) info(`the backend takes no JSON, so ${signal.noun}s now go as protobuf`)
      usesJson = false
      return send(items, onWritten)
    }
    const answered = `it answered ${status} ${statusMessage}`
    // The Collector says this with a 400, where the specification has 413.
    if (status === 400 && bytes?.includes('too large')) return fromStatus(413, answered, undefined)
    if (status >= 300) return fromStatus(status, answered, readRetryAfter(headers['retry-after']))
    const type = headers['content-type'] ?? ''
    const answer = readAnswer(type, bytes)
    if (answer) return fromAnswer(answer)
    const what = bytes ? truncate(type || 'a body', 60) : 'more than 4 MiB'
    return {
      next: 'drop',
      cause: `${answered} with ${what}, which is not OTLP; check the endpoint`,
    }
  }

  return {
    send: (...args) =>
      send(...args).catch(
        // A TypeError is a bad header or setting, which no retry mends.
        (error): Delivery => ({
          next: error instanceof TypeError ? 'drop' : 'retry',
          cause: messageOf(error),
        }),
      ),
    shutdown: async () => (await agent).destroy(),
  }
}

async function readUpToLimit(response: IncomingMessage): Promise<Buffer | undefined> {
  const chunks: Buffer[] = []
  let size = 0
  for await (const chunk of response) {
    size += chunk.length
    if (size > MAX_ANSWER_BYTES) return undefined
    chunks.push(chunk)
  }
  return Buffer.concat(chunks)
}

function readRetryAfter(header: string | undefined): number | undefined {
  const ms = /^\s*\d+\s*$/.test(header ?? '')
    ? Number(header) * 1000
    : Date.parse(header ?? '') - Date.now()
  return ms > 0 ? ms : undefined
}
