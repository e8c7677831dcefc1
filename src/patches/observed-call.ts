import type { Context } from '@opentelemetry/api'
import { findRoundTrip } from '../context/round-trip.js'
import { enterModel } from '../context/scope.js'
import { startRoundTripSpan } from '../telemetry/round-trip.js'

/**
 * The round trip of a call that a library makes for the application: the caller's, else a new one
 * with its span. The library calls the model in `context`, so the IDs are out of baggage there.
 */
export function openObservedCall(parent: Context) {
  const span = findRoundTrip(parent, 'call') === undefined ? startRoundTripSpan(parent) : undefined
  return { span, context: enterModel(span?.context ?? parent) }
}
