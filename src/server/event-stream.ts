/** Sends a guarded stream, and keeps the connection alive while nothing may leave. */
import { EVENT_STREAM } from '../wire/events.js'
import type { Guarded } from '../wire/exchange.js'
import { toSentStream } from '../wire/sent-stream.js'
import type { TextSource } from './connection.js'
import type { ServedRequest } from './served-request.js'

/** Well within the idle timeout of common load balancers. */
const KEEP_ALIVE_MS = 5000

/** A client that reads nothing for `idleTimeoutMs` is cut off. */
export function sendEvents(
  served: ServedRequest,
  guarded: Extract<Guarded, { stream: unknown }>,
  headers: Record<string, string>,
  idleTimeoutMs: number,
): Response {
  const events = toSentStream(guarded, served.protocol, (error) => served.noteError(error))
  let timer: NodeJS.Timeout | undefined
  let unreadSince: number | undefined
  function end(code?: string) {
    if (!timer) return
    clearInterval(timer)
    timer = undefined
    served.entry.code ??= code
    served.end(200)
  }
  const source: TextSource = {
    start(sink) {
      timer = setInterval(() => {
        if (unreadSince === undefined) sink.write(served.protocol.keepAlive ?? ': keep-alive\n\n')
        else if (performance.now() - unreadSince > idleTimeoutMs) {
          sink.destroy(new Error('the client stopped reading'))
          end('client_closed')
        }
      }, KEEP_ALIVE_MS)
    },
    async pull(sink) {
      unreadSince = undefined
      const { value } = await events.next()
      unreadSince = performance.now()
      if (!timer) return
      if (value !== undefined) return sink.write(value)
      sink.end()
      end()
    },
    async cancel() {
      await events.return?.()
      end(served.summary?.status === 'cancelled' ? 'client_closed' : undefined)
    },
  }
  const own = {
    'content-type': guarded.framing?.type ?? EVENT_STREAM,
    'cache-control': 'no-cache',
    ...served.headers,
  }
  return served.connection.stream(source, { ...headers, ...own })
}
