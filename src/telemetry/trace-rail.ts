import type { Context } from '@opentelemetry/api'
import { z } from 'zod'
import { currentContext } from '../context/manager.js'
import { aFunction, aName, validate } from '../util/validate.js'
import { noOutcome } from '../verdict/fault.js'
import { isOutcome, RAIL_TYPES, type RailOutcome, type RailType } from '../verdict/outcome.js'
import { isAbort } from './errors.js'
import { observe } from './observe.js'
import { type Conclusion, type RailCheck, type RailSpan, startRailSpan } from './rail-span.js'

/** How `traceRail` names and reads a check whose result is an `R`. */
export interface TraceRailOptions<R> {
  name: string
  type: RailType
  /** Maps the check's result to an outcome. Not needed when the check returns one. */
  outcome?: ((result: R) => RailOutcome) | undefined
  /** `monitor` says that your code does not act on the verdict, so no span gets `rail.stop`. */
  mode?: 'enforce' | 'monitor' | undefined
}

const TRACED = Symbol.for('railtrace.traced')

const optionsSchema = z.strictObject({
  name: aName,
  type: z.enum(RAIL_TYPES),
  outcome: aFunction().optional(),
  mode: z.enum(['enforce', 'monitor']).optional(),
})

/**
 * Makes each call of a check that you already have a rail span. It only observes: arguments,
 * `this`, the result and any error pass through, and a synchronous check stays synchronous.
 */
// biome-ignore lint/suspicious/noExplicitAny: the one constraint that every signature satisfies
export function traceRail<F extends (...args: any[]) => unknown>(
  options: TraceRailOptions<Awaited<ReturnType<F>>>,
  fn: F,
): F {
  validate(optionsSchema, options, 'traceRail')
  if (typeof fn !== 'function')
    throw new TypeError('railtrace: traceRail needs a function to trace')
  const { name, type, mode, outcome: toOutcome } = options
  const enforced = mode !== 'monitor'

  function conclude(result: unknown): Conclusion {
    const outcome = toOutcome ? toOutcome(result as Awaited<ReturnType<F>>) : result
    if (!isOutcome(outcome)) throw noOutcome()
    return conclusionOf(outcome, enforced)
  }

  function traced(this: unknown, ...args: unknown[]) {
    const content = typeof args[0] === 'string' ? args[0] : undefined
    return observeCheck(
      { name, type, mode, content },
      currentContext(),
      () => fn.apply(this, args),
      conclude,
    )
  }
  Object.defineProperties(traced, {
    name: { value: fn.name },
    length: { value: fn.length },
    [TRACED]: { value: true },
  })
  return traced as F
}

/** Whether `fn` came from `traceRail`, and so makes its own span. */
export function isTraced(fn: unknown): boolean {
  return typeof fn === 'function' && TRACED in fn
}

export function conclusionOf(outcome: RailOutcome, enforced = true): Conclusion {
  return { verdict: outcome.decision, outcome, stop: enforced && outcome.decision === 'block' }
}

/** Runs someone else's check under a rail span. If `conclude` throws, only the span shows it. */
export function observeCheck<T>(
  check: RailCheck,
  parent: Context,
  run: () => T,
  conclude: (result: Awaited<T>) => Conclusion,
  concludeThrown?: (error: unknown) => Conclusion,
): T {
  const span = startRailSpan(check, parent)
  return observe(span.context, run, {
    onValue: (result) => endWith(span, conclude, result),
    onError: (error) => endWith(span, concludeThrown ?? (() => thrown(check, error)), error),
  })
}

export function thrown({ mode }: RailCheck, error: unknown): Conclusion {
  return isAbort(error)
    ? { verdict: 'cancelled', error, stop: false }
    : { verdict: 'error', error, stop: mode !== 'monitor' }
}

function endWith<V>(span: RailSpan, read: (value: V) => Conclusion, value: V): void {
  try {
    span.end(read(value))
  } catch (error) {
    span.end({ verdict: 'error', error, stop: false })
  }
}
