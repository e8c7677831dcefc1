/** Follows a stream as the application reads it, and reads nothing itself. */
import { Readable } from 'node:stream'
import { type Context, context } from '@opentelemetry/api'
import { peek } from '../util/peek.js'
import { toReadable } from '../util/readable.js'
import { whenAbandoned } from './abandoned.js'

type Step = (...args: unknown[]) => Promise<IteratorResult<unknown>>

/** None may throw. */
export interface StreamObserver {
  onItem?: (item: unknown) => void
  /** `early` says that the reader left before the end. */
  onEnd(early: boolean): void
  onError(error: unknown): void
}

export function isStream(value: unknown): value is AsyncIterable<unknown> {
  return typeof value === 'object' && typeof peek(value, Symbol.asyncIterator) === 'function'
}

/**
 * Makes `stream` do its work in `ctx`, if given, and reports its items and its end. It returns the stream
 * itself, except for a `ReadableStream`, whose piping goes through no method that could be wrapped.
 */
export function observeStream<S extends AsyncIterable<unknown>>(
  stream: S,
  ctx: Context | undefined,
  { onItem, onEnd, onError }: StreamObserver,
): S {
  const finish = whenAbandoned(stream, onError)
  const fail = (error: unknown) => {
    finish()
    onError(error)
    throw error
  }
  const end = (early: boolean) => {
    finish()
    onEnd(early)
  }
  const onStep = (step: IteratorResult<unknown>, name: string) => {
    if (step.done) end(name !== 'next')
    else onItem?.(step.value)
    return step
  }
  const run = <T>(method: (...args: unknown[]) => T, self: object, args: unknown[]) =>
    ctx ? context.with(ctx, method, self, ...args) : method.apply(self, args)
  function tap(iterator: object) {
    for (const name of ['next', 'return', 'throw']) {
      const method = peek(iterator, name) as Step | undefined
      if (!method) continue
      define(iterator, name, (...args: unknown[]) =>
        Promise.resolve(run(method, iterator, args)).then((step) => onStep(step, name), fail),
      )
    }
    return iterator
  }

  if (stream instanceof Readable) {
    stream.once('close', () =>
      stream.errored ? onError(stream.errored) : end(!stream.readableEnded),
    )
  } else if (stream instanceof ReadableStream) {
    if (!stream.locked) {
      const reader = stream.getReader()
      const leave = (reason: unknown) => reader.cancel(reason).then(() => ({ done: true }))
      const items = tap({ next: () => reader.read(), return: leave })
      return toReadable(items as AsyncIterator<unknown>) as unknown as S
    }
    end(false)
  } else if (peek(stream, 'next')) {
    tap(stream)
  } else {
    // The openai and Anthropic clients' `tee` and `for await` both go through `iterator`.
    const key = typeof peek(stream, 'iterator') === 'function' ? 'iterator' : Symbol.asyncIterator
    const iterate = peek(stream, key) as () => object
    if (!define(stream, key, () => tap(run(iterate, stream, [])))) end(false)
  }
  return stream
}

function define(target: object, key: PropertyKey, value: unknown): boolean {
  return Reflect.defineProperty(target, key, { value, configurable: true, writable: true })
}
