/** The checks that a provider reports during one call. A call that reports none gets no span. */
import { type Context, createContextKey } from '@opentelemetry/api'
import { findRoundTrip } from '../context/round-trip.js'
import { getScope } from '../context/scope.js'
import { collectEvidence } from '../verdict/evidence.js'
import { Fault } from '../verdict/fault.js'
import type { RailOutcome } from '../verdict/outcome.js'
import { gravity } from '../verdict/status.js'
import { type CheckEnding, fromOutcome, type RailCheck } from './check.js'
import { markAsBlock, reportFault } from './errors.js'
import { startRailSpan } from './rail-span.js'
import { startRoundTripSpan } from './round-trip.js'
import { endingWith } from './summary-span.js'

/** On a call's context: its caller reports the provider's checks, so a patch must not. */
export const REPORTED_BY_CALLER = createContextKey('railtrace.hosted-checks')

/** `outcome` is missing if the check could not run. */
type Reported = RailCheck & { readonly outcome: RailOutcome | undefined }

export class HostedChecks {
  readonly #parent: Context
  readonly #start = performance.now()
  /** A stream repeats its verdicts. Each check keeps the gravest, and the one with most evidence. */
  readonly #found = new Map<string, { check: Reported; weight: number; at: number }>()

  constructor(parent: Context) {
    this.#parent = parent
  }

  /** Never throws, whatever `read` makes of a provider's answer. */
  add<T>(read: (answer: T) => readonly Reported[], answer: T): void {
    try {
      for (const check of read(answer)) {
        const key = `${check.type} ${check.name}`
        const { outcome } = check
        // A filter that could not run on one chunk must not hide that it blocked another.
        const rank = outcome ? gravity(outcome.decision) : gravity('block') - 0.5
        const weight = 1000 * rank + collectEvidence(outcome?.metadata).entries.length
        if (weight > (this.#found.get(key)?.weight ?? -1))
          this.#found.set(key, { check, weight, at: performance.now() })
      }
    } catch (error) {
      reportFault(error)
    }
  }

  /** Ends with the call's error, which is no fault if `read` finds a block in it. */
  fail(read: (error: unknown) => readonly Reported[], error: unknown): void {
    this.add((thrown) => {
      const checks = read(thrown)
      if (checks.length > 0) markAsBlock(thrown)
      return checks
    }, error)
    this.end(endingWith(error))
  }

  /** Records the checks, each as an instant: a provider does not say how long they took. */
  end(ending = {}): void {
    const found = [...this.#found.values()]
    this.#found.clear()
    // Inside a rail, such as a judge, the rail's own span is the check.
    if (found.length === 0 || getScope(this.#parent).within === 'rail') return
    const joins = findRoundTrip(this.#parent, 'provider') !== undefined
    const span = joins ? undefined : startRoundTripSpan(this.#parent, undefined, this.#start)
    let endTime = this.#start
    for (const type of ['input', 'output']) {
      for (const { check, at } of found.filter((each) => each.check.type === type)) {
        const startTime = type === 'input' ? this.#start : at
        startRailSpan({ ...check, startTime }, span?.context ?? this.#parent).end(
          toEnding(check.outcome),
          startTime,
        )
        endTime = Math.max(endTime, at)
      }
    }
    span?.end(ending, endTime)
  }
}

export function toEnding(outcome: RailOutcome | undefined): CheckEnding {
  if (outcome) return fromOutcome(outcome)
  return {
    verdict: 'error',
    error: new Fault('RailServiceError', 'the provider could not run the check'),
    stop: false,
  }
}
