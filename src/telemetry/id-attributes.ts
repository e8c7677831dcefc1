import { type Attributes, type Context, context, trace } from '@opentelemetry/api'
import { deriveRequestId, getScope, type Scope } from '../context/scope.js'
import { ATTR, LABEL_PREFIX } from './names.js'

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

/** Adds what traces can be sliced by: the user, the server's configuration and the labels. */
export function addSlices(attributes: Attributes, { userId, config, labels }: Scope): void {
  if (userId !== undefined) attributes[ATTR.userId] = userId
  if (config !== undefined) attributes[ATTR.config] = config
  if (labels)
    for (const [name, value] of Object.entries(labels)) attributes[LABEL_PREFIX + name] = value
}
