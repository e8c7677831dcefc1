import { type Context, context, trace } from '@opentelemetry/api'
import { deriveRequestId, getScope } from '../context/scope.js'
import { ATTR } from './names.js'

/**
 * The current IDs under their attribute names, for a logger. An ID that is not set is left out.
 *
 * @example
 * const logger = pino({ mixin: getIdAttributes })
 */
export function getIdAttributes(): Record<string, string> {
  return readIdAttributes(context.active())
}

export function readIdAttributes(ctx: Context, traceId = trace.getSpanContext(ctx)?.traceId) {
  const scope = getScope(ctx)
  const attributes: Record<string, string> = {}
  const requestId = deriveRequestId(scope, traceId)
  if (scope.conversationId !== undefined) attributes[ATTR.conversationId] = scope.conversationId
  if (scope.roundTripId !== undefined) attributes[ATTR.roundTripId] = scope.roundTripId
  if (requestId !== undefined) attributes[ATTR.requestId] = requestId
  return attributes
}
