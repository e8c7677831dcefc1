/** Sends a guarded stream as server-sent events, and keeps the connection alive while nothing may leave. */
import type { Context as HonoContext } from 'hono'
import { streamSSE } from 'hono/streaming'
import type { RailsStream, StreamEvent } from '../engine/types.js'
import type { ServedRequest } from './served-request.js'

/** Well within the idle timeout of common load balancers. */
const KEEP_ALIVE_MS = 5000

interface Reply {
  readonly events: RailsStream
  readonly toChunks: (event: StreamEvent) => object[]
  /** Resolves when the provider has answered. */
  readonly answered: Promise<undefined>
  /** How long a client may leave a write unread. */
  readonly idleTimeoutMs: number
}

export async function sendEvents(
  c: HonoContext,
  served: ServedRequest,
  reply: Reply,
): Promise<Response> {
  const { events, toChunks, answered, idleTimeoutMs } = reply
  const first = events.next()
  // The status waits for this, so that a busy server or a refusing provider keeps its own.
  const isReady = await Promise.race([first, answered])
  for (const [name, value] of Object.entries(served.headers)) c.header(name, value)

  return streamSSE(c, async (sse) => {
    let writingSince: number | undefined
    let isOver = false
    async function write(text: string) {
      writingSince = performance.now()
      await sse.write(text)
      writingSince = undefined
    }
    const keepAlive = setInterval(() => {
      if (writingSince === undefined) void write(': keep-alive\n\n')
      else if (performance.now() - writingSince > idleTimeoutMs) sse.abort()
    }, KEEP_ALIVE_MS)
    sse.onAbort(() => void events.return())
    try {
      if (!isReady) await write(': keep-alive\n\n')
      for (let step = await first; !step.done; step = await events.next()) {
        const event = step.value
        isOver = event.type === 'done'
        await write(toChunks(event).map(toData).join('') + (isOver ? 'data: [DONE]\n\n' : ''))
      }
      if (!isOver) served.entry.code = 'client_closed'
    } catch (error) {
      await write(toData(served.noteError(error).body))
    } finally {
      clearInterval(keepAlive)
      served.end(200)
    }
  })
}

function toData(chunk: object): string {
  return `data: ${JSON.stringify(chunk)}\n\n`
}
