/** Hears a reply that the application reads from the `Response` itself, and reads none of it first. */
import { createParser } from 'eventsource-parser'
import { whenAbandoned } from '../telemetry/abandoned.js'
import { parseJson } from '../util/json.js'
import type { Untyped } from './patch.js'
import type { CallObserver } from './provider-call.js'

const METHODS = ['json', 'text', 'arrayBuffer', 'bytes', 'blob'] as const

export function watchResponse(response: Response, observer: CallObserver): Response {
  const isStream = /event-stream/i.test(response.headers.get('content-type') ?? '')
  const listener = createListener(isStream, observer)
  return tap(response, listener, whenAbandoned(response, observer.onError))
}

type Listener = ReturnType<typeof createListener>

/** Turns the body's bytes or text into the pieces of the reply. */
function createListener(isStream: boolean, { onPiece, onValue, onError }: CallObserver) {
  const decoder = new TextDecoder()
  const events = createParser({ onEvent: ({ data }) => onPiece(parseJson(data)) })
  let whole = ''
  return {
    onError,
    add(chunk: string | Uint8Array | ArrayBuffer): void {
      const text = typeof chunk === 'string' ? chunk : decoder.decode(chunk, { stream: true })
      if (isStream) events.feed(text)
      else whole += text
    },
    end(json: unknown = parseJson(whole)): void {
      if (json !== undefined) onPiece(json)
      onValue(undefined)
    },
  }
}

function tap(response: Response, listener: Listener, onAsked: () => void): Response {
  const { clone } = response
  const define = (name: string, value: unknown) =>
    Reflect.defineProperty(response, name, { value, configurable: true, writable: true })

  for (const name of METHODS.filter((each) => each in response)) {
    const read = Reflect.get(response, name) as () => Promise<string | Uint8Array | Blob>
    define(name, async () => {
      onAsked()
      const value = await read.call(response).catch((error) => {
        listener.onError(error)
        throw error
      })
      if (name !== 'json')
        listener.add(name === 'blob' ? await (value as Blob).text() : (value as string))
      listener.end(name === 'json' ? value : undefined)
      return value
    })
  }
  // Cloning gives the response another stream.
  define('clone', () => {
    Reflect.deleteProperty(response, 'body')
    const copy = tap(clone.call(response), listener, onAsked)
    tapBody()
    return copy
  })
  function tapBody(): void {
    const source = response.body
    if (source instanceof ReadableStream) define('body', watchBody(source, listener, onAsked))
    // `openai` 4 has Node's own streams, which cannot be followed without reading them.
    else (source as Untyped)?.once?.('end', () => listener.end())
  }
  tapBody()
  return response
}

/** Takes no lock until it is read, so that the response's own methods still work. */
function watchBody(source: ReadableStream<Uint8Array>, listener: Listener, onAsked: () => void) {
  let reader: ReadableStreamDefaultReader<Uint8Array> | undefined
  let onOver = () => {}
  const stream: ReadableStream = new ReadableStream({
    type: 'bytes',
    async pull(controller) {
      if (!reader) {
        onAsked()
        onOver = whenAbandoned(stream, listener.onError)
        reader = source.getReader()
      }
      let step: Awaited<ReturnType<typeof reader.read>>
      try {
        do step = await reader.read()
        while (step.value?.length === 0)
      } catch (error) {
        listener.onError(error)
        throw error
      }
      if (!step.done) {
        listener.add(step.value)
        // A copy, since a stream of bytes takes its chunks' memory away from their owner.
        return controller.enqueue(new Uint8Array(step.value))
      }
      onOver()
      listener.end()
      controller.close()
      controller.byobRequest?.respond(0)
    },
    cancel(reason) {
      listener.onError(new DOMException('The reply was not read to its end', 'AbortError'))
      return (reader ?? source).cancel(reason)
    },
  })
  return stream
}
