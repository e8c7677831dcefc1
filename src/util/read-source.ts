import { Readable } from 'node:stream'
import { type Context, context } from '@opentelemetry/api'
import { onAbort, race } from './abort.js'

/**
 * Reads a model's stream in `ctx` until `signal` aborts, which closes it without waiting: a source
 * that hangs holds nothing up. The first read starts at once, so a speculative call is under way.
 */
export function readSource<T>(
  stream: AsyncIterable<T>,
  ctx: Context,
  signal: AbortSignal,
): AsyncIterable<T> {
  const source = context.with(ctx, openSource<T>, undefined, stream)
  const stopListening = onAbort(signal, () => context.with(ctx, source.close))
  async function read() {
    signal.throwIfAborted()
    const step = await race(context.with(ctx, source.next), signal)
    if (step.done) stopListening()
    return step as IteratorResult<T>
  }
  let first: Promise<IteratorResult<T>> | undefined = read()
  first.catch(() => {})
  function next() {
    const step = first ?? read()
    first = undefined
    return step
  }
  async function leave() {
    stopListening()
    context.with(ctx, source.close)
    return { done: true, value: undefined } as const
  }
  return { [Symbol.asyncIterator]: () => ({ next, return: leave }) }
}

/** A stream is closed directly, because its iterator would queue `return` behind a read that may never finish. */
export function openSource<T>(stream: AsyncIterable<T>) {
  const quietly = (close: () => unknown) => () => void (async () => close())().catch(() => {})
  if (stream instanceof ReadableStream) {
    const reader = stream.getReader()
    return {
      next: () => reader.read() as Promise<IteratorResult<T>>,
      close: quietly(() => reader.cancel()),
    }
  }
  const iterator = stream[Symbol.asyncIterator]()
  return {
    next: () => iterator.next(),
    close: quietly(() => (stream instanceof Readable ? stream.destroy() : iterator.return?.())),
  }
}
