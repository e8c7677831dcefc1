/** What the server needs of a client's connection: to know when it hangs up, and to stream to it. */
import type { ServerResponse } from 'node:http'
import type { Socket } from 'node:net'
import { onAbort } from '../util/abort.js'

/** The body of a streamed reply, in the shape of a `ReadableStream`'s source. */
export interface TextSource {
  start(sink: TextSink): void
  pull(sink: TextSink): Promise<void>
  cancel(): Promise<void>
}

export interface TextSink {
  write(text: string): void
  end(): void
  destroy(error: Error): void
}

export interface Connection {
  readonly signal: AbortSignal
  /** Answers with a 200, and takes text from `source` as fast as the client reads it. */
  stream(source: TextSource, headers: Record<string, string>): Response
}

export function fromRequest({ signal }: Request): Connection {
  const toSink = (controller: ReadableStreamDefaultController<Uint8Array>): TextSink => ({
    write: (text) => controller.enqueue(Buffer.from(text)),
    end: () => controller.close(),
    destroy: (error) => controller.error(error),
  })
  function stream({ start, pull, cancel }: TextSource, headers: Record<string, string>) {
    const body = new ReadableStream<Uint8Array>({
      start: (controller) => start(toSink(controller)),
      pull: (controller) => pull(toSink(controller)),
      cancel,
    })
    return new Response(body, { headers })
  }
  return { signal, stream }
}

const hangUps = new WeakMap<Socket, AbortSignal>()

/** The requests of one socket share a signal, since making one takes as long as a check. */
function watchSocket(socket: Socket): AbortSignal {
  let signal = hangUps.get(socket)
  if (!signal) {
    const hangUp = new AbortController()
    socket.once('close', () => hangUp.abort())
    hangUps.set(socket, (signal = hangUp.signal))
  }
  return signal
}

/**
 * Writes streams straight to Node's response, and gives `sent` as their `Response`. A web stream
 * would take a tenth of a streamed request's time.
 */
export function fromNodeResponse(response: ServerResponse, sent: Response): Connection {
  const signal = watchSocket(response.req.socket)

  async function send(source: TextSource): Promise<void> {
    let resume: (() => void) | undefined
    response.on('drain', () => resume?.())
    // If the first text is ready at once, it shares a packet with the headers.
    const flush = setImmediate(() => response.flushHeaders())
    source.start(response)
    const stopListening = onAbort(signal, () => source.cancel().finally(resume))
    response.once('finish', stopListening)
    while (!response.writableEnded && !signal.aborted) {
      await source.pull(response)
      clearImmediate(flush)
      if (response.writableNeedDrain) await new Promise<void>((resolve) => (resume = resolve))
    }
  }
  function stream(source: TextSource, headers: Record<string, string>) {
    response.writeHead(200, headers)
    send(source).catch((error) => response.destroy(error))
    return sent
  }
  return { signal, stream }
}
