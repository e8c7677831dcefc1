/** The checks that a provider reports during one call. A call that reports none gets no span. */
import { type Context, createContextKey } from '@opentelemetry/api'
import { findRoundTrip } from '../context/round-trip.js'
import { getScope } from '../context/scope.js'
import { shared } from '../util/shared.js'
import { collectEvidence } from '../verdict/evidence.js'
import { Fault } from '../verdict/fault.js'
import { type HostedCheck, hasBlock } from '../verdict/hosted.js'
import { gravity } from '../verdict/status.js'
import { type CheckEnding, fromOutcome } from './check.js'
import { markAsBlock, reportFault } from './errors.js'
import { startRailSpan } from './rail-span.js'
import { startRoundTripSpan } from './round-trip.js'
import { endingWith } from './summary-span.js'

const OUTER = createContextKey('railtrace.hosted-checks')

/** The AI SDK's replies whose checks a middleware has recorded, by their `warnings` and headers, which keep their identity. */
export const reportedReplies = shared('reported-replies', () => new WeakSet<object>())

/**
 * One call may pass several observers, such as a middleware and a patched client. The innermost that
 * has something to say records it, since it sees most, and those round it keep quiet.
 */
export class HostedChecks {
  readonly #parent: Context
  readonly #start = performance.now()
  /** A stream repeats its verdicts. Each check keeps the gravest, and the one with most evidence. */
  readonly #found = new Map<string, { check: HostedCheck; weight: number; at: number }>()
  #isQuiet = false

  constructor(parent: Context) {
    this.#parent = parent
  }

  /** The context of the code that made the call in `ctx`, before any observer entered it. */
  static findCaller(ctx: Context): Context {
    const outer =
      getScope(ctx).within === 'model' && (ctx.getValue(OUTER) as HostedChecks | undefined)
    return outer ? HostedChecks.findCaller(outer.#parent) : ctx
  }

  /** The context in which to make the call. */
  get context(): Context {
    return this.#parent.setValue(OUTER, this)
  }

  /** Tells the observers round this one that what they will see of the call is recorded. */
  takeOver(): void {
    // Inside a rail, such as a judge, this is another call than theirs.
    const outer = this.#isInRail ? undefined : (this.#parent.getValue(OUTER) as HostedChecks)
    outer?.keepQuiet()
  }

  keepQuiet(): void {
    this.#isQuiet = true
    this.takeOver()
  }

  /** Never throws, whatever `read` makes of a provider's answer. */
  add<T>(read: (answer: T) => readonly HostedCheck[], answer: T): void {
    try {
      for (const check of read(answer)) {
        const key = `${check.type} ${check.name}`
        const { outcome, wentOn } = check
        // A filter that could not run on one chunk must not hide that it blocked another.
        const rank = outcome && !wentOn ? gravity(outcome.decision) : gravity('block') - 0.5
        const weight = 1000 * rank + collectEvidence(outcome?.metadata).entries.length
        if (weight > (this.#found.get(key)?.weight ?? -1))
          this.#found.set(key, { check, weight, at: performance.now() })
        this.takeOver()
      }
    } catch (error) {
      reportFault(error)
    }
  }

  /** Ends with the call's error, which is no fault if `read` finds a block in it. */
  fail(read: (error: unknown) => readonly HostedCheck[], error: unknown): void {
    this.add((thrown) => {
      const checks = read(thrown)
      if (hasBlock(checks)) markAsBlock(thrown)
      return checks
    }, error)
    this.end(endingWith(error))
  }

  /** Records the checks, each as an instant: a provider does not say how long they took. */
  end(ending = {}): void {
    if (this.#found.size === 0) return
    const found = [...this.#found.values()]
    this.#found.clear()
    // Inside a rail, the rail's own span is the check.
    if (this.#isQuiet || this.#isInRail) return
    const joins = findRoundTrip(this.#parent, 'provider') !== undefined
    const span = joins ? undefined : startRoundTripSpan(this.#parent, undefined, this.#start)
    let endTime = this.#start
    for (const type of ['input', 'output']) {
      for (const { check, at } of found.filter((each) => each.check.type === type)) {
        const startTime = type === 'input' ? this.#start : at
        startRailSpan({ startTime, ...check }, span?.context ?? this.#parent).end(
          toEnding(check),
          startTime,
        )
        endTime = Math.max(endTime, at)
      }
    }
    span?.end(ending, endTime)
  }

  get #isInRail(): boolean {
    return getScope(this.#parent).within === 'rail'
  }
}

export function toEnding({ outcome, wentOn }: HostedCheck): CheckEnding {
  if (outcome) return fromOutcome(outcome, !wentOn)
  return {
    verdict: 'error',
    error: new Fault('RailServiceError', 'the provider could not run the check'),
    stop: false,
  }
}
