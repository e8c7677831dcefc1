import type { Context } from '@opentelemetry/api'
import { z } from 'zod'
import { currentContext } from '../context/manager.js'
import { getScope } from '../context/scope.js'
import { peek } from '../util/peek.js'
import { aFunction, aName, validate } from '../util/validate.js'
import { noOutcome } from '../verdict/fault.js'
import {
  allow,
  isOutcome,
  RAIL_TYPES,
  type RailOutcome,
  type RailType,
} from '../verdict/outcome.js'
import { type CheckEnding, fromOutcome, type RailCheck } from './check.js'
import { isAbort, markAsBlock } from './errors.js'
import { declareRail } from './metrics.js'
import { observe } from './observe.js'
import { startRailSpan } from './rail-span.js'

// biome-ignore lint/suspicious/noExplicitAny: the one constraint that every signature satisfies
type AnyArguments = any[]

/** How `traceRail` names and reads a check that takes the arguments `A` and gives an `R`. */
export interface TraceRailOptions<R, A extends unknown[] = AnyArguments> {
  name: string
  type: RailType
  /** Maps the check's result to an outcome. Not needed when the check returns one. */
  outcome?: ((result: R, ...args: A) => RailOutcome) | undefined
  /** For a check that blocks by throwing: maps the error to an outcome, or leaves it an error. */
  onThrow?: ((error: unknown) => RailOutcome | undefined) | undefined
  /** `monitor` says that your code does not act on the verdict, so no span gets `rail.stop`. */
  mode?: 'enforce' | 'monitor' | undefined
}

/** A check that returns no outcome needs a mapper. */
type Mapper<R> = [R] extends [RailOutcome] ? unknown : { outcome: unknown } | { onThrow: unknown }

const ORIGINAL = Symbol.for('railtrace.traced')

const optionsSchema = z.strictObject({
  name: aName,
  type: z.enum(RAIL_TYPES),
  outcome: aFunction().optional(),
  onThrow: aFunction().optional(),
  mode: z.enum(['enforce', 'monitor']).optional(),
})

/**
 * Makes each call of a check that you already have a rail span. It only observes: arguments,
 * `this`, the result and any error pass through, and a synchronous check stays synchronous.
 *
 * @example
 * const isTooLong = traceRail(
 *   { name: 'length', type: 'input', outcome: (tooLong) => (tooLong ? block('too long') : allow()) },
 *   (text: string) => text.length > 2000,
 * )
 */
export function traceRail<F extends (...args: AnyArguments) => unknown>(
  options: TraceRailOptions<Awaited<ReturnType<F>>, Parameters<F>> &
    NoInfer<Mapper<Awaited<ReturnType<F>>>>,
  fn: F,
): F {
  validate(optionsSchema, options, 'traceRail')
  if (typeof fn !== 'function')
    throw new TypeError('railtrace: traceRail needs a function to trace')
  const { name, type, mode, outcome: toOutcome, onThrow } = options
  const enforced = mode !== 'monitor'
  declareRail({ name, type, mode })

  function readResult(result: unknown, args: Parameters<F>): CheckEnding {
    const outcome = toOutcome ? toOutcome(result as Awaited<ReturnType<F>>, ...args) : result
    if (isOutcome(outcome)) return fromOutcome(outcome, enforced)
    // A check that blocks by throwing has allowed the text when it returns.
    if (onThrow && !toOutcome) return fromOutcome(allow())
    throw noOutcome()
  }

  function readError(error: unknown): CheckEnding {
    const outcome = onThrow?.(error)
    if (!isOutcome(outcome)) return fromError(error, enforced)
    if (outcome.decision === 'block' && enforced) markAsBlock(error)
    return fromOutcome(outcome, enforced)
  }

  function traced(this: unknown, ...args: Parameters<F>) {
    const parent = currentContext()
    const { within, railName } = getScope(parent)
    // A rail of the same name has this check's span open already.
    if (within === 'rail' && railName === name) return fn.apply(this, args)
    const content = typeof args[0] === 'string' ? args[0] : undefined
    return observeCheck(
      { name, type, mode, content, given: args.length === 1 ? args[0] : args },
      parent,
      () => fn.apply(this, args),
      (result) => readResult(result, args),
      readError,
    )
  }
  Object.defineProperties(traced, {
    name: { value: fn.name },
    length: { value: fn.length },
    [ORIGINAL]: { value: fn },
  })
  return traced as F
}

/** The function that `traceRail` wrapped to make `fn`, if it did. */
export function findUntraced<F>(fn: F): F | undefined {
  return peek(fn, ORIGINAL) as F | undefined
}

export function fromError(error: unknown, enforced = true): CheckEnding {
  return isAbort(error)
    ? { verdict: 'cancelled', error, stop: false }
    : { verdict: 'error', error, stop: enforced }
}

/** Runs someone else's check under a rail span. If a reader throws, only the span shows it. */
export function observeCheck<T>(
  check: RailCheck,
  parent: Context,
  run: () => T,
  readResult: (result: Awaited<T>) => CheckEnding,
  readError: (error: unknown) => CheckEnding = fromError,
): T {
  const span = startRailSpan(check, parent)
  function end<V>(read: (value: V) => CheckEnding, value: V): void {
    try {
      span.end(read(value))
    } catch (error) {
      span.end({ verdict: 'error', error, stop: false })
    }
  }
  return observe(span.context, run, {
    onValue: (result) => end(readResult, result),
    onError: (error) => end(readError, error),
  })
}
