/**
 * Observes the openai and Anthropic clients. Their methods return a promise that reads the body only
 * when asked, so railtrace listens to that reading and never awaits the promise.
 */
import { type Context, context, createContextKey } from '@opentelemetry/api'
import { currentContext } from '../context/manager.js'
import { whenAbandoned } from '../telemetry/abandoned.js'
import { UNOBSERVED } from '../telemetry/model-call.js'
import { peek } from '../util/peek.js'
import type { Hook, Untyped } from './patch.js'
import { type CallObserver, withoutIds } from './provider-call.js'
import { watchResponse } from './raw-response.js'

const OBSERVER = createContextKey('railtrace.client-call')

/** The hook for a method such as `create`. */
export function hookCreate(observe: (parent: Context, model: unknown) => CallObserver): Hook {
  return (call, _self, [body]) => {
    const parent = currentContext()
    if (parent.getValue(UNOBSERVED)) return call()
    const observer = observe(parent, peek(body, 'model'))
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

function listenToParsing(promise: Untyped, observer: CallObserver): unknown {
  let state: 'unread' | 'parsing' | 'heard' = 'unread'
  function hear(value: unknown) {
    if (state !== 'heard') observer.onValue(value)
    state = 'heard'
    return value
  }
  function fail(error: unknown) {
    observer.onError(error)
    throw error
  }
  // Another instrumentation may have put a plain promise in its place.
  if (Object.getPrototypeOf(Object(promise)) === Promise.prototype) return promise.then(hear, fail)
  if (typeof promise?.parseResponse !== 'function') return promise

  /** Helpers such as `parse` derive a promise of their own, and the application gets only that. */
  function listen(target: Untyped): unknown {
    const { parseResponse, asResponse, _thenUnwrap } = target
    const onAsked = whenAbandoned(target, observer.onError)
    target.parseResponse = (...args: unknown[]) => {
      onAsked()
      if (state === 'unread') state = 'parsing'
      return Promise.resolve(parseResponse.apply(target, args)).then(hear, fail)
    }
    target.asResponse = async () => {
      onAsked()
      const response = await asResponse.call(target)
      // `withResponse` asks for both, and its parsing has begun by now.
      return state === 'unread' ? watchResponse(response, observer) : response
    }
    target._thenUnwrap = (transform: (...args: unknown[]) => unknown) => {
      onAsked()
      return listen(
        _thenUnwrap.call(target, (value: unknown, ...rest: unknown[]) =>
          transform(hear(value), ...rest),
        ),
      )
    }
    return target
  }
  return listen(promise)
}
