/** Learns how the application's code ended, and does nothing that the application would not. */
import { types } from 'node:util'
import { type Context, context } from '@opentelemetry/api'
import { findProperty } from '../util/peek.js'
import { whenAbandoned } from './abandoned.js'

type Callback = ((value: unknown) => unknown) | null | undefined
type Method = (...args: Callback[]) => Promise<unknown>

/** Neither may throw. `onValue` may return a stand-in for the value, such as a bound stream. */
export interface Observer<T> {
  onValue(value: T): unknown
  onError(error: unknown): void
}

/**
 * Runs `fn` in `ctx` and reports how it ended. A synchronous function stays synchronous, and a lazy
 * thenable, such as a query builder, starts only when its caller asks.
 */
export function observe<T>(ctx: Context, fn: () => T, observer: Observer<Awaited<T>>): T {
  const fail = (error: unknown) => {
    observer.onError(error)
    throw error
  }
  const pass = (value: unknown) => observer.onValue(value as Awaited<T>) ?? value
  let returned: T
  try {
    returned = context.with(ctx, fn)
  } catch (error) {
    return fail(error)
  }
  if (types.isPromise(returned) && Object.getPrototypeOf(returned) === Promise.prototype) {
    // Chaining keeps a rejection that nobody handles unhandled.
    if (Object.keys(returned).length === 0) return returned.then(pass, fail) as T
    Promise.prototype.then.call(returned, pass, observer.onError)
  } else if (mayBeThenable(returned)) {
    tapThenable(returned as object, ctx, pass, observer.onError)
  } else {
    return pass(returned) as T
  }
  return returned
}

function mayBeThenable(value: unknown): boolean {
  if (types.isProxy(value)) return typeof (value as PromiseLike<unknown>).then === 'function'
  if (!('then' in Object(value))) return false
  const then = findProperty(value, 'then')
  return then !== undefined && (then.get !== undefined || typeof then.value === 'function')
}

/** Observes the first `then` on a thenable, and afterwards restores the original method. */
function tapThenable(
  thenable: object,
  ctx: Context,
  pass: (value: unknown) => unknown,
  onError: (error: unknown) => void,
): void {
  const asked = whenAbandoned(thenable, onError)
  const failing = (next: Callback) => (error: unknown) => {
    onError(error)
    if (next) return next(error)
    throw error
  }
  const taps: Record<string, (ask: Method, first: Callback, second: Callback) => unknown> = {
    // biome-ignore lint/suspicious/noThenProperty: a table of method names, which nobody awaits
    then: (ask, next, onRejected) =>
      ask((value) => (next ? next(pass(value)) : pass(value)), failing(onRejected)),
    catch: (ask, onRejected) => ask(failing(onRejected)).then(pass),
    finally: (ask, last) => ask(last).then(pass, failing(undefined)),
    // Of the openai and Anthropic clients' promises.
    withResponse: (ask) =>
      ask().then((whole) => {
        pass((whole as { data: unknown }).data)
        return whole
      }, failing(undefined)),
  }
  const originals = Object.keys(taps)
    .filter((name) => findProperty(thenable, name))
    .map((name) => [name, Object.getOwnPropertyDescriptor(thenable, name)] as const)

  for (const [name, own] of originals) {
    function tapped(first: Callback, second: Callback) {
      asked()
      for (const [key, descriptor] of originals) {
        if (descriptor) Reflect.defineProperty(thenable, key, descriptor)
        else Reflect.deleteProperty(thenable, key)
      }
      const method = Reflect.get(thenable, name) as Method
      const ask: Method = (...args) => context.with(ctx, () => method.apply(thenable, args))
      return taps[name]?.(ask, first, second)
    }
    const tap = { value: tapped, configurable: true, writable: true, enumerable: own?.enumerable }
    Reflect.defineProperty(thenable, name, tap)
  }
}
