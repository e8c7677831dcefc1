/**
 * OTLP over HTTP, with the SDK's configuration and serializers. The SDK's own transport cannot serve:
 * its sockets and retries keep a finished process alive, and it hides `partialSuccess`.
 */
import type { IncomingMessage } from 'node:http'
import { buffer } from 'node:stream/consumers'
import { gzipSync } from 'node:zlib'
import { sdk } from '#sdk'
import { SCOPE_NAME, VERSION } from '../../telemetry/names.js'
import { info, messageOf } from '../../util/terminal.js'
import { truncate } from '../../util/text.js'
import { type Delivery, RETRIED_STATUSES, type Sender } from './sender.js'

/** A socket that is still connecting keeps the process alive, whatever is done to it. */
const CONNECT_TIMEOUT_MS = 2000

export function createHttpSender(protocol: string): Sender {
  const config = sdk.otlpHttp().convertLegacyHttpOptions({}, 'TRACES', 'v1/traces', {})
  const url = new URL(config.url)
  const agent = config.agentFactory(url.protocol)
  const { JsonTraceSerializer, ProtobufTraceSerializer } = sdk.serializers()
  let usesJson = protocol === 'http/json'

  async function post(
    body: Uint8Array,
    type: string,
    onWritten: () => void,
  ): Promise<[IncomingMessage, Buffer]> {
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
      return [response, await buffer(response)]
    } finally {
      timers.forEach(clearTimeout)
    }
  }

  const send: Sender['send'] = async (spans, onWritten) => {
    const isJson = usesJson
    const serializer = isJson ? JsonTraceSerializer : ProtobufTraceSerializer
    const body = serializer.serializeRequest(spans) as Uint8Array
    const [response, answer] = await post(
      body,
      isJson ? 'application/json' : 'application/x-protobuf',
      onWritten,
    )
    const status = response.statusCode as number
    if (status === 415 && isJson) {
      if (usesJson) info('the backend takes no JSON, so spans now go as protobuf')
      usesJson = false
      return send(spans, onWritten)
    }
    if (status >= 300) {
      const retryAfterMs = readRetryAfter(response.headers['retry-after'])
      return {
        ok: false,
        cause: `it answered ${status} ${response.statusMessage}`,
        retry: RETRIED_STATUSES.includes(status),
        retryAfterMs,
      }
    }
    try {
      const { rejectedSpans, errorMessage } =
        serializer.deserializeResponse(answer).partialSuccess ?? {}
      const cause = `it rejected them${errorMessage ? ` (${truncate(errorMessage)})` : ''}`
      return {
        ok: true,
        rejected: Number(rejectedSpans) > 0 ? { count: Number(rejectedSpans), cause } : undefined,
      }
    } catch {
      return { ok: true }
    }
  }

  return {
    send: (...args) =>
      send(...args).catch(
        (error): Delivery => ({
          ok: false,
          cause: messageOf(error),
          retry: !(error instanceof TypeError),
        }),
      ),
    shutdown: async () => (await agent).destroy(),
  }
}

function readRetryAfter(header: string | undefined): number | undefined {
  const ms = /^\s*\d+\s*$/.test(header ?? '')
    ? Number(header) * 1000
    : Date.parse(header ?? '') - Date.now()
  return ms > 0 ? ms : undefined
}
