/** What the patches on model providers' clients share. */
import { type Context, context } from '@opentelemetry/api'
import { clearRoundTrip, findRoundTrip } from '../context/round-trip.js'
import { enterModel, getScope, hideIdsFromProvider } from '../context/scope.js'
import { reportFault } from '../telemetry/errors.js'
import { ModelCall, type ModelCallOptions, toEnding } from '../telemetry/model-call.js'
import type { Observer } from '../telemetry/observe.js'
import { isStream, observeStream } from '../telemetry/observe-stream.js'
import { startRailSpan } from '../telemetry/rail-span.js'
import { noteModelAnswered } from '../telemetry/summary.js'
import { fromError } from '../telemetry/trace-rail.js'
import type { HostedCheck } from '../verdict/hosted.js'
import type { Hook, Untyped } from './patch.js'

/** Hears how a call of a client ended. */
export interface CallObserver extends Observer<unknown> {
  /** The context in which to make the call. It keeps the IDs out of baggage. */
  readonly context: Context
  /** Hears one piece of a reply that the application reads for itself. `onValue` then ends it. */
  onPiece(piece: unknown): void
}

/** The hook for the method through which a client sends every request. */
export const withoutIds: Hook = (call) => context.with(hideIdsFromProvider(context.active()), call)

type Read = (answer: Untyped) => readonly HostedCheck[]

/** For a model call, whose reply, or each piece of whose stream, may report checks. */
export function observeModelCall(
  parent: Context,
  options: ModelCallOptions,
  readReply: Read,
  readError: Read = () => [],
): CallObserver {
  const checks = new ModelCall(parent, options)
  const onError = (error: unknown) => checks.fail(readError, error)
  return {
    context: enterModel(checks.context),
    onError,
    onPiece: (piece) => checks.add(readReply, piece),
    onValue(value) {
      noteModelAnswered(parent)
      if (isStream(value)) {
        observeStream(value, undefined, {
          onItem: (piece) => checks.add(readReply, piece),
          onEnd: (early) => checks.end(early ? { status: 'cancelled' } : {}),
          onError,
        })
      } else {
        checks.add(readReply, value)
        checks.end()
      }
    },
  }
}

/** For a call that is itself a check, such as a moderation. `read` gets no answer if the call failed. */
export function observeCheckCall(
  parent: Context,
  read: (answer: unknown) => HostedCheck,
): CallObserver {
  const startTime = performance.now()
  // A rail that makes this call has the check's span already.
  let isOpen = getScope(parent).within !== 'rail'
  function record(answer: unknown, failure?: { error: unknown }): void {
    if (!isOpen) return
    isOpen = false
    try {
      const check = read(answer)
      const ctx = findRoundTrip(parent, 'provider') === undefined ? clearRoundTrip(parent) : parent
      startRailSpan({ ...check, startTime }, ctx).end(
        failure ? fromError(failure.error, false) : toEnding(check),
      )
    } catch (error) {
      reportFault(error)
    }
  }
  let heard: unknown
  return {
    context: enterModel(parent),
    onPiece: (piece) => void (heard = piece),
    onValue: (answer = heard) => record(answer),
    onError: (error) => record(undefined, { error }),
  }
}
