import type { Context } from '@opentelemetry/api'
import { enter, joinableRoundTrip } from '../context/scope.js'
import { RoundTripSpan } from '../telemetry/round-trip.js'

/**
 * The round trip of a call that a library makes for the application: the caller's, else a new one
 * with its span. The library calls the model in `context`, so the IDs are out of baggage there.
 */
export function openForeignCall(parent: Context) {
  const span = joinableRoundTrip(parent) === undefined ? new RoundTripSpan(parent) : undefined
  return {
    context: enter(span?.context ?? parent, 'model'),
    end: () => span?.end(undefined),
    /** A tripwire is how these libraries block, and a block is no error. */
    fail(error: unknown) {
      const tripwire = error instanceof Error && /TripwireTriggered$/.test(error.constructor.name)
      span?.end(tripwire ? undefined : { error })
    },
  }
}

export type ForeignCall = ReturnType<typeof openForeignCall>
