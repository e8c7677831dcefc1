import { context, trace } from '@opentelemetry/api'
import { requestIdFor, type Scope, scopeOf } from '../context/scope.js'
import { ATTR } from './names.js'

/**
 * The current IDs under their attribute names, for a logger. An ID that is not set is left out.
 *
 * @example
 * const logger = pino({ mixin: getIdAttributes })
 */
export function getIdAttributes(): Record<string, string> {
  const active = context.active()
  return toIdAttributes(scopeOf(active), trace.getSpanContext(active)?.traceId)
}

export function toIdAttributes(scope: Scope, traceId: string | undefined): Record<string, string> {
  const attributes: Record<string, string> = {}
  const requestId = requestIdFor(scope, traceId)
  if (scope.conversationId !== undefined) attributes[ATTR.conversationId] = scope.conversationId
  if (scope.roundTripId !== undefined) attributes[ATTR.roundTripId] = scope.roundTripId
  if (requestId !== undefined) attributes[ATTR.requestId] = requestId
  return attributes
}
