/** The trace and the two IDs in a message's `_meta`. The IDs cross only to and from a side that is trusted. */
import {
  type Context,
  defaultTextMapGetter,
  defaultTextMapSetter,
  ROOT_CONTEXT,
  trace,
} from '@opentelemetry/api'
import { W3CBaggagePropagator } from '@opentelemetry/core'
import { removeIds } from '../../context/baggage-keys.js'
import { openRoundTrip } from '../../context/round-trip.js'
import { adoptThread, dropIncomingIds, getScope, updateScope } from '../../context/scope.js'
import { toTraceparent } from '../../context/traceparent.js'
import { joinTrace } from '../../telemetry/incoming.js'
import type { Json } from '../../util/json.js'

const propagator = new W3CBaggagePropagator()

/** The context of a request that has arrived. Its own trace wins over that of the connection. */
export function enterIncoming(ambient: Context, { params }: Json, trusted: boolean): Context {
  const { traceparent, baggage } = params?._meta ?? {}
  const ctx = joinTrace(traceparent ? trace.deleteSpan(ambient) : ambient, { traceparent })
  if (!trusted) return dropIncomingIds(ctx)
  const { conversationId, roundTripId } = getScope(
    propagator.extract(ROOT_CONTEXT, { baggage }, defaultTextMapGetter),
  )
  const inConversation = adoptThread(ctx, conversationId)
  return roundTripId ? openRoundTrip(inConversation, roundTripId) : inConversation
}

/** The context in which a message is sent. An HTTP instrumentation writes its baggage into a header. */
export function enterOutgoing(ctx: Context, trusted: boolean): Context {
  return updateScope(ctx, { within: 'tool', hidesIds: !trusted })
}

/** The second line of the SDK copies all baggage into `_meta` by itself. */
export function withoutIds(message: Json): Json {
  const { baggage, ...meta } = message.params?._meta ?? {}
  const others = typeof baggage === 'string' ? removeIds(baggage) : baggage
  return others === baggage
    ? message
    : withMeta(message, others ? { ...meta, baggage: others } : meta)
}

export function withIds(message: Json, ctx: Context): Json {
  const { conversationId, roundTripId } = getScope(ctx)
  const ids: { baggage?: string } = {}
  const bare = updateScope(ROOT_CONTEXT, { conversationId, roundTripId })
  propagator.inject(bare, ids, defaultTextMapSetter)
  const meta = withoutIds(message).params?._meta
  const traceparent = toTraceparent(ctx)
  return withMeta(message, {
    ...(traceparent && { traceparent }),
    ...meta,
    baggage: [ids.baggage, meta?.baggage].filter(Boolean).join(','),
  })
}

function withMeta(message: Json, _meta: object): Json {
  return { ...message, params: { ...message.params, _meta } }
}
