import { randomUUID } from 'node:crypto'
import { type Baggage, type Context, INVALID_TRACEID, propagation, trace } from '@opentelemetry/api'
import { type CarriedIds, hideIds, readBaggage, writeBaggage } from './baggage.js'
import { SCOPE, withScope } from './scoped-context.js'
import { acceptId } from './valid-id.js'

export interface Tokens {
  input: number
  output: number
}

/** What railtrace keeps on a context. Every function here is pure: context in, context out. */
export interface Scope extends CarriedIds {
  /** Whether the ID was set in this process, and did not just arrive as baggage. */
  readonly ownsConversation: boolean
  readonly ownsRoundTrip: boolean
  /** What of the round trip is running. It decides who may join: see `findRoundTrip`. */
  readonly within: 'rail' | 'model' | 'tool' | undefined
  /** The name of the rail that is running, if one is. */
  readonly railName: string | undefined
  /** Where a model call of that rail adds its tokens. The call clears it, so that they count once. */
  readonly railTokens: Tokens | undefined
  /** Whether the IDs are kept out of baggage, so that a provider gets neither. */
  readonly hidesIds: boolean
  readonly userId: string | undefined
  readonly labels: Readonly<Record<string, string>> | undefined
  /** The name of the server's configuration. */
  readonly config: string | undefined
  /** Set by `withRequestId`; wins over the trace. */
  readonly requestId: string | undefined
  /** Stands in for the trace ID where there is none. */
  readonly untracedRequestId: string | undefined
  /** The baggage that these IDs agree with. Any other baggage is newer and has to be read. */
  readonly baggage: Baggage | undefined
}

const EMPTY: Scope = {
  conversationId: undefined,
  roundTripId: undefined,
  ownsConversation: false,
  ownsRoundTrip: false,
  within: undefined,
  railName: undefined,
  railTokens: undefined,
  hidesIds: false,
  userId: undefined,
  labels: undefined,
  config: undefined,
  requestId: undefined,
  untracedRequestId: undefined,
  baggage: undefined,
}

export function getScope(ctx: Context): Scope {
  const scope = (ctx.getValue(SCOPE) as Scope | undefined) ?? EMPTY
  const baggage = propagation.getBaggage(ctx)
  if (baggage === scope.baggage) return scope
  const { conversationId = scope.conversationId, roundTripId = scope.roundTripId } = baggage
    ? readBaggage(baggage)
    : {}
  const sameRoundTrip = roundTripId === scope.roundTripId
  return {
    ...scope,
    conversationId,
    roundTripId,
    ownsConversation: scope.ownsConversation && conversationId === scope.conversationId,
    ownsRoundTrip: scope.ownsRoundTrip && sameRoundTrip,
    within: sameRoundTrip ? scope.within : undefined,
    hidesIds: sameRoundTrip && scope.hidesIds,
    baggage,
  }
}

/** Changes the scope, and brings baggage in line with it. */
export function updateScope(ctx: Context, changes: Partial<Scope>): Context {
  const scope = { ...getScope(ctx), ...changes }
  const baggage = scope.hidesIds ? hideIds(scope.baggage) : writeBaggage(scope.baggage, scope)
  if (!baggage || baggage === scope.baggage) return withScope(ctx, scope)
  scope.baggage = baggage
  return withScope(propagation.setBaggage(ctx, baggage), scope)
}

export function setConversation(ctx: Context, id: string | undefined): Context {
  return updateScope(ctx, { conversationId: id, ownsConversation: id !== undefined })
}

/** Makes a request's or framework's thread the conversation, unless this process has set one. */
export function adoptThread(ctx: Context, thread: unknown, source = "the framework's thread") {
  if (getScope(ctx).ownsConversation) return ctx
  const id = acceptId(thread, source)
  return id === undefined ? ctx : setConversation(ctx, id)
}

export function enterRail(ctx: Context, railName: string, railTokens?: Tokens): Context {
  const scope = getScope(ctx)
  // This runs for every check, and baggage is usually right already.
  const isCurrent = !scope.hidesIds && scope === ctx.getValue(SCOPE)
  return isCurrent
    ? withScope(ctx, { ...scope, within: 'rail', railName, railTokens })
    : updateScope(ctx, { within: 'rail', railName, railTokens, hidesIds: false })
}

export function enterTool(ctx: Context): Context {
  return updateScope(ctx, { within: 'tool', hidesIds: false })
}

/** The context of a model call. One that a rail makes, as a judge does, stays part of that rail. */
export function enterModel(ctx: Context): Context {
  const within = getScope(ctx).within === 'rail' ? 'rail' : 'model'
  return updateScope(ctx, { within, hidesIds: true, railTokens: undefined })
}

/** The context of any other request to a model's provider. */
export function hideIdsFromProvider(ctx: Context): Context {
  return getScope(ctx).hidesIds ? ctx : updateScope(ctx, { hidesIds: true })
}

/** Forgets the IDs that only baggage vouches for. */
export function dropIncomingIds(ctx: Context): Context {
  const scope = getScope(ctx)
  return updateScope(ctx, {
    conversationId: scope.ownsConversation ? scope.conversationId : undefined,
    roundTripId: scope.ownsRoundTrip ? scope.roundTripId : undefined,
  })
}

/** The request ID of a span with this trace ID, opened in `scope`. */
export function deriveRequestId(scope: Scope, traceId: string | undefined): string | undefined {
  if (scope.requestId !== undefined) return scope.requestId
  return traceId && traceId !== INVALID_TRACEID ? traceId.slice(-16) : scope.untracedRequestId
}

export function findRequestId(ctx: Context): string | undefined {
  return deriveRequestId(getScope(ctx), trace.getSpanContext(ctx)?.traceId)
}

/** Gives a request that has no trace a random ID. */
export function ensureRequestId(ctx: Context): Context {
  if (findRequestId(ctx) !== undefined) return ctx
  return updateScope(ctx, { untracedRequestId: randomUUID().replace(/-.*-.{4}/, '') })
}
