/** Which trace, conversation, round trip and user a request belongs to. */
import { isUtf8 } from 'node:buffer'
import { type Context, ROOT_CONTEXT, type TextMapGetter } from '@opentelemetry/api'
import { W3CBaggagePropagator } from '@opentelemetry/core'
import { currentContext } from '../context/manager.js'
import { joinOrOpenRoundTrip } from '../context/round-trip.js'
import { adoptThread, dropIncomingIds, getScope, updateScope } from '../context/scope.js'
import { acceptId, idProblem } from '../context/valid-id.js'
import { joinTrace } from '../telemetry/incoming.js'
import { parseJson } from '../util/json.js'
import { HttpError } from './errors.js'

const HEADERS: TextMapGetter<Headers> = {
  keys: (headers) => [...headers.keys()],
  get: (headers, key) => headers.get(key) ?? undefined,
}

/** Not the global propagator, which may be absent or may know no baggage. */
const baggage = new W3CBaggagePropagator()

/** The embedding application's context, in the client's trace if the application has no span open. */
export function enterTrace(headers: Headers): Context {
  return joinTrace(currentContext(), headers, HEADERS)
}

interface Claims {
  readonly threadId: unknown
  readonly roundTripId: unknown
  readonly user: unknown
  readonly trustBaggage: boolean
}

/** The conversation is the embedding application's, else the thread, the header, or trusted baggage. */
export function adoptClaims(
  parent: Context,
  headers: Headers,
  { threadId, roundTripId, user, trustBaggage }: Claims,
): Context {
  const carried = trustBaggage
    ? getScope(baggage.extract(ROOT_CONTEXT, headers, HEADERS))
    : undefined
  // The application's HTTP instrumentation may have extracted the client's baggage already.
  let ctx = trustBaggage ? parent : dropIncomingIds(parent)
  ctx = adoptThread(
    ctx,
    threadId ??
      readConversationHeader(headers) ??
      readAgentsHeader(headers) ??
      carried?.conversationId,
  )
  const userId =
    getScope(ctx).userId === undefined ? acceptId(user, "the request's user") : undefined
  if (userId !== undefined) ctx = updateScope(ctx, { userId })
  const id = acceptId(roundTripId, "the request's call ID") ?? carried?.roundTripId
  return joinOrOpenRoundTrip(ctx, 'call', id)
}

/** Claude Code and Codex name their conversation by themselves. */
function readAgentsHeader(headers: Headers): string | null {
  return (
    headers.get('x-claude-code-session-id') ?? headers.get('session-id') ?? headers.get('thread-id')
  )
}

/** Claude Code's user ID is JSON that also has the conversation's, which would make a new user of each. */
export function toUser(id: unknown): unknown {
  const { account_uuid, device_id } =
    (typeof id === 'string' && id.startsWith('{') && parseJson(id)) || {}
  return account_uuid || device_id || id
}

function readConversationHeader(headers: Headers): string | undefined {
  const value = headers.get('x-conversation-id')
  if (!value) return undefined
  // A header arrives as one character for each byte.
  const bytes = Buffer.from(value, 'latin1')
  const id = isUtf8(bytes) ? bytes.toString() : value
  const problem = idProblem(id)
  if (problem) throw new HttpError(422, 'invalid_request', `x-conversation-id: ${problem}`)
  return id
}
