import { type Context, context } from '@opentelemetry/api'
import { currentContext } from '../context/manager.js'
import { clearRoundTrip, findRoundTrip, openRoundTrip } from '../context/round-trip.js'
import { assertId } from '../context/valid-id.js'
import { observe } from './observe.js'
import { isStream, observeStream } from './observe-stream.js'
import { endingWith, SummarySpan } from './summary-span.js'

/** Opens a round trip, and the span under which its separate checks gather. */
export function startRoundTripSpan(parent: Context, id?: string, startTime?: number): SummarySpan {
  return new SummarySpan({ operation: 'observe', startTime }, openRoundTrip(parent, id))
}

/** Runs `fn` in `ctx`, and ends `span` when its work is over. A stream's work lasts while it is read. */
export function runToEnd<T>(span: SummarySpan | undefined, ctx: Context, fn: () => T): T {
  const onError = (error: unknown) => span?.end(endingWith(error))
  function onEnd(early: boolean) {
    // A reader that leaves at a guarded stream's last event has not cut anything short.
    span?.end(early && !span.summary.hasFinishedPart ? { status: 'cancelled' } : {})
  }
  return observe(ctx, fn, {
    onValue: (value) =>
      isStream(value) ? observeStream(value, ctx, { onEnd, onError }) : onEnd(false),
    onError,
  })
}

/**
 * Runs `fn` as one model call, so that the checks in it share a round-trip ID and a parent span.
 * It joins the open round trip, else makes a UUID. If `fn` returns a stream, the round trip lasts
 * until that has been read.
 *
 * @example
 * await withRoundTrip(async () => {
 *   await client.moderations.create({ input: question })
 *   return client.chat.completions.create({ model, messages })
 * })
 */
export function withRoundTrip<T>(fn: () => T): T
/**
 * Runs `fn` as the round trip `id`. With `undefined`, it runs outside any round trip.
 * @throws TypeError if `id` is not a valid ID.
 */
export function withRoundTrip<T>(id: string | undefined, fn: () => T): T
export function withRoundTrip<T>(...args: [() => T] | [string | undefined, () => T]): T {
  const [id, fn] = args.length === 1 ? [undefined, args[0]] : args
  if (id !== undefined) assertId(id, 'round-trip')
  if (typeof fn !== 'function')
    throw new TypeError('railtrace: withRoundTrip needs a function to run')

  const parent = currentContext()
  if (args.length > 1 && id === undefined) return context.with(clearRoundTrip(parent), fn)
  const open = findRoundTrip(parent, id === undefined ? 'call' : 'check')
  if (open !== undefined && open === (id ?? open))
    return runToEnd(undefined, openRoundTrip(parent, open), fn)
  const span = startRoundTripSpan(parent, id)
  return runToEnd(span, span.context, fn)
}
