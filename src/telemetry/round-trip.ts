import { type Context, context, type Span, SpanKind } from '@opentelemetry/api'
import { currentContext } from '../context/manager.js'
import { joinableRoundTrip, scopeOf, setRoundTrip } from '../context/scope.js'
import { assertId } from '../context/valid-id.js'
import { isAbort, recordError } from './errors.js'
import { ATTR, SPAN } from './names.js'
import { observe } from './observe.js'
import { IdSpan } from './span.js'

/** Opens a round trip, and the span under which its separate checks gather. */
export class RoundTripSpan extends IdSpan<{ error: unknown } | undefined> {
  constructor(parent: Context, id?: string) {
    // Langfuse keeps only spans that have a `gen_ai` attribute, and the checks need their parent.
    super(
      SPAN.roundTrip,
      SpanKind.INTERNAL,
      { [ATTR.genAiOperation]: 'guardrails' },
      setRoundTrip(parent, id),
    )
  }

  protected describe(span: Span, ending: { error: unknown } | undefined): void {
    if (ending && !isAbort(ending.error)) recordError(span, ending.error)
  }
}

/**
 * Runs `fn` as one model call, so that the checks in it share a round-trip ID and a parent span.
 * Joins the open round trip, else mints a UUID.
 */
export function withRoundTrip<T>(fn: () => T): T
/**
 * Runs `fn` as the round trip `id`.
 * @throws TypeError if `id` is not a valid ID.
 */
export function withRoundTrip<T>(id: string, fn: () => T): T
export function withRoundTrip<T>(...args: [() => T] | [string, () => T]): T {
  const [id, fn] = args.length === 1 ? [undefined, args[0]] : args
  if (args.length > 1) assertId(id, 'round-trip')
  if (typeof fn !== 'function')
    throw new TypeError('railtrace: withRoundTrip needs a function to run')

  const parent = currentContext()
  const open = id === undefined ? joinableRoundTrip(parent) : scopeOf(parent).roundTripId
  if (open !== undefined && open === (id ?? open))
    return context.with(setRoundTrip(parent, open), fn)

  const span = new RoundTripSpan(parent, id)
  return observe(span.context, fn, {
    onValue: () => span.end(undefined),
    onError: (error) => span.end({ error }),
  })
}
