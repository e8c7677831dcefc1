/**
 * Observes the openai and Anthropic clients. Their methods return a promise that reads the body only
 * when asked, so railtrace listens to that reading and never awaits the promise.
 */
import { type Context, context, createContextKey } from '@opentelemetry/api'
import { currentContext } from '../context/manager.js'
import type { Hook, Untyped } from './patch.js'
import { type CallObserver, withoutIds } from './provider-call.js'

const OBSERVER = createContextKey('railtrace.client-call')

/** The hook for a method such as `create`. */
export function hookCreate(observe: (parent: Context) => CallObserver): Hook {
  return (call) => {
    const observer = observe(currentContext())
    const promise = context.with(observer.context.setValue(OBSERVER, observer), call)
    return listenToParsing(promise, observer)
  }
}

/** The hook for the client's `makeRequest`, whose rejection is the call's after all its retries. */
export const onRequest: Hook = (call, ...rest) => {
  const observer = context.active().getValue(OBSERVER) as CallObserver | undefined
  if (!observer) return withoutIds(call, ...rest)
  return call().catch((error: unknown) => {
    observer.onError(error)
    throw error
  })
}

function listenToParsing(promise: Untyped, { onValue, onError }: CallObserver): unknown {
  const { parseResponse, _thenUnwrap } = Object(promise)
  let heard = false
  function hear(value: unknown) {
    if (!heard) onValue(value)
    heard = true
    return value
  }
  function fail(error: unknown) {
    onError(error)
    throw error
  }
  // Another instrumentation may have put a plain promise in its place.
  if (Object.getPrototypeOf(Object(promise)) === Promise.prototype) return promise.then(hear, fail)
  if (typeof parseResponse !== 'function') return promise
  promise.parseResponse = (...args: unknown[]) =>
    Promise.resolve(parseResponse.apply(promise, args)).then(hear, fail)
  // From openai 7, helpers such as `parse` derive their promise without that property.
  if (Object.hasOwn(promise, '_thenUnwrap')) {
    promise._thenUnwrap = (transform: (...args: unknown[]) => unknown) =>
      _thenUnwrap((value: unknown, ...rest: unknown[]) => transform(hear(value), ...rest))
  }
  return promise
}
