import { AsyncResource } from 'node:async_hooks'
import { toReadable } from '../util/readable.js'

type Method = (...args: unknown[]) => unknown

/**
 * Makes a stream do its work in the current async context, whoever reads it later. Call it where
 * the stream is created. The reader's own context is untouched.
 *
 * An iterable is bound in place and keeps its class. A `ReadableStream` is locked, and a new one
 * returned, because piping does not go through methods that could be bound.
 *
 * @example
 * const stream = withConversation('chat-42', () => bindStream(reply()))
 */
export function bindStream<S extends AsyncIterable<unknown>>(stream: S): S {
  if (typeof stream?.[Symbol.asyncIterator] !== 'function') {
    throw new TypeError('railtrace: bindStream needs an async iterable or a ReadableStream')
  }
  const origin = new AsyncResource('railtrace.stream')
  if (stream instanceof ReadableStream) {
    const reader = stream.getReader()
    const items = { next: () => reader.read(), return: (reason: unknown) => reader.cancel(reason) }
    return toReadable(bindIterator<object>(items, origin) as AsyncIterator<unknown>) as unknown as S
  }

  const iterate = stream[Symbol.asyncIterator]
  define(stream, Symbol.asyncIterator, () => {
    const iterator: object = origin.runInAsyncScope(iterate, stream)
    return iterator === stream ? stream : bindIterator(iterator, origin)
  })
  return 'next' in stream ? bindIterator(stream, origin) : stream
}

function bindIterator<I extends object>(iterator: I, origin: AsyncResource): I {
  for (const name of ['next', 'return', 'throw']) {
    const method = (iterator as Record<string, Method | undefined>)[name]
    if (typeof method !== 'function') continue
    define(iterator, name, (...args) => origin.runInAsyncScope(method, iterator, ...args))
  }
  return iterator
}

function define(target: object, key: PropertyKey, value: Method): void {
  Object.defineProperty(target, key, { value, configurable: true, writable: true })
}
