import { context } from '@opentelemetry/api'
import { currentContext } from './manager.js'
import { findRequestId, getScope, setConversation, updateScope } from './scope.js'
import { assertId } from './valid-id.js'

/**
 * Runs `fn`, and all that it starts, in a conversation. `undefined` or `null` clears it.
 *
 * @throws TypeError if `id` is not a valid ID.
 * @example
 * await withConversation(request.headers.get('x-chat-id'), () => rails.generate({ messages }))
 */
export function withConversation<T>(id: string | null | undefined, fn: () => T): T {
  if (id !== undefined && id !== null) assertId(id, 'conversation')
  return context.with(setConversation(currentContext(), id ?? undefined), fn)
}

/**
 * Runs `fn` for a user, whose ID becomes `user.id` on railtrace's spans and log events. It is never
 * put in baggage or a metric. `undefined` or `null` clears it.
 *
 * @throws TypeError if `id` is not a valid ID.
 * @example
 * await withUser('user-7', () => rails.generate({ messages }))
 */
export function withUser<T>(id: string | null | undefined, fn: () => T): T {
  if (id !== undefined && id !== null) assertId(id, 'user')
  return context.with(updateScope(currentContext(), { userId: id ?? undefined }), fn)
}

/**
 * Runs `fn` with a request ID of your own in place of the one derived from the trace.
 *
 * @throws TypeError if `id` is not a valid ID.
 * @example
 * await withRequestId(request.id, () => rails.generate({ messages }))
 */
export function withRequestId<T>(id: string, fn: () => T): T {
  assertId(id, 'request')
  return context.with(updateScope(currentContext(), { requestId: id }), fn)
}

/** The current conversation, if anything has named one. */
export function getConversationId(): string | undefined {
  return getScope(context.active()).conversationId
}

/** The current round trip, if one is open. */
export function getRoundTripId(): string | undefined {
  return getScope(context.active()).roundTripId
}

/** The last 16 hex digits of the trace ID, or `'no-req-id'` outside any request or trace. */
export function getRequestId(): string {
  return findRequestId(context.active()) ?? 'no-req-id'
}
