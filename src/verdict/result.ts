import { isDeepStrictEqual } from 'node:util'
import { allow, block, type OutcomeDetails, type RailOutcome } from './outcome.js'
import type { RailCallRecord } from './record.js'

interface ResultDetails extends OutcomeDetails {
  readonly records?: readonly RailCallRecord[] | undefined
}

/** The immutable verdict of a run of rails: one outcome, and the records of every rail that ran. */
export class RailResult {
  readonly outcome: RailOutcome
  /** The rail that blocked. Only a block has one. */
  readonly triggeredRail: string | undefined
  readonly records: readonly RailCallRecord[]

  private constructor(
    outcome: RailOutcome,
    triggeredRail?: string,
    records: readonly RailCallRecord[] = [],
  ) {
    this.outcome = outcome
    this.triggeredRail = triggeredRail
    this.records = Object.freeze([...records])
    Object.freeze(this)
  }

  /** A result that lets the request go on. */
  static allow(details: ResultDetails = {}): RailResult {
    return new RailResult(allow(snapshot(details)), undefined, details.records)
  }

  /** A result that stops the request. */
  static block(details: ResultDetails & { triggeredRail?: string | undefined } = {}): RailResult {
    return new RailResult(block(snapshot(details)), details.triggeredRail, details.records)
  }

  get isSafe(): boolean {
    return this.outcome.decision !== 'block'
  }

  /** True only for a block that railtrace made because a rail broke. */
  get failed(): boolean {
    return this.outcome.failed
  }

  get reason(): string | undefined {
    return this.outcome.reason
  }

  /** The metadata plus `allowed` and `failed`, which metadata cannot override. */
  get returnValue(): Readonly<Record<string, unknown>> & { allowed: boolean; failed: boolean } {
    return toReturnValue(this.outcome)
  }

  /** Whether both hold the same verdict. Records are ignored. */
  equals(other: RailResult): boolean {
    return (
      this.triggeredRail === other?.triggeredRail && isDeepStrictEqual(this.outcome, other?.outcome)
    )
  }
}

export function toReturnValue(outcome: RailOutcome) {
  return {
    ...readable(outcome.metadata),
    allowed: outcome.decision !== 'block',
    failed: outcome.failed,
  }
}

function snapshot({ reason, metadata }: OutcomeDetails): OutcomeDetails {
  return { reason, metadata: Object.freeze(readable(metadata)) }
}

/** A shallow copy, less any getter that throws: odd evidence must not change a verdict. */
function readable(metadata: OutcomeDetails['metadata'] = {}): Record<string, unknown> {
  return Object.fromEntries(
    Object.keys(metadata ?? {}).flatMap((key) => {
      try {
        return [[key, Reflect.get(metadata, key)]]
      } catch {
        return []
      }
    }),
  )
}
