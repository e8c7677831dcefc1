/** What has happened in a round trip so far. Checks find it on their context, and report to it. */
import { type Context, createContextKey } from '@opentelemetry/api'
import { getScope } from '../context/scope.js'
import { type RailType, transform } from '../verdict/outcome.js'
import { deriveStatus, gravity, type Status } from '../verdict/status.js'
import type { FinishedCheck } from './check.js'

const SUMMARY = createContextKey('railtrace.summary')

export class Summary {
  readonly roundTripId: string
  status: Status = 'passed'
  /** The first check that stopped something. */
  stoppedBy: { readonly rail: string; readonly failed: boolean } | undefined
  /** The rail types that ran, in the order of their first check. */
  readonly checked = new Set<RailType>()
  /** The gravest check of each rail, among those that no request inside this one has counted. */
  readonly verdicts: FinishedCheck[] = []
  /** How many monitors are still running. They may outlast the span. */
  watching = 0
  /** Whether a model has answered, so that a moderation which follows is on the output. */
  modelAnswered = false
  /** Whether a request inside this round trip has said how it ended. */
  hasFinishedPart = false
  closed = false
  /** Set if its span is a request that calls a model. A guard further in shares that span. */
  request: { readonly model: string | undefined } | undefined

  constructor(roundTripId: string) {
    this.roundTripId = roundTripId
  }

  addStatus(status: Status): void {
    this.status = deriveStatus(this.status, status)
  }

  addStop(rail: string, failed = false): void {
    this.addStatus('blocked')
    this.stoppedBy ??= { rail, failed }
  }

  addCheck(finished: FinishedCheck): void {
    const { check, ending } = finished
    this.checked.add(check.type)
    if (ending.stop) this.addStop(check.name, ending.verdict === 'error')
    if (ending.verdict === 'transform' && check.mode !== 'monitor' && !check.byEngine)
      this.addStatus('modified')
    if (check.earlier && !ending.stop) return
    const { verdicts } = this
    const index = verdicts.findIndex(
      ({ check: other }) =>
        other.name === check.name &&
        other.type === check.type &&
        (other.mode === 'monitor') === (check.mode === 'monitor'),
    )
    if (gravity(ending.verdict) > gravity(verdicts[index]?.ending.verdict))
      verdicts[index === -1 ? verdicts.length : index] = withoutTexts(finished)
  }

  /** Takes in how a request inside this round trip ended. */
  addPart(part: Summary): void {
    this.addStatus(part.status)
    this.stoppedBy ??= part.stoppedBy
    for (const type of part.checked) this.checked.add(type)
    this.modelAnswered ||= part.modelAnswered
    this.hasFinishedPart = true
  }
}

/** A summary lives as long as its context, which any socket or timer that the request opened keeps. */
function withoutTexts({ check, ending, said, context }: FinishedCheck): FinishedCheck {
  const isRewrite = ending.verdict === 'transform'
  return {
    check: { ...check, content: undefined, given: undefined },
    ending: isRewrite ? { ...ending, outcome: transform('', ending.outcome) } : ending,
    said,
    context,
  }
}

/**
 * The summary of the innermost open span of the context's round trip. A monitor that is still running also finds a
 * closed one.
 */
export function findSummary(ctx: Context, isMonitor = false): Summary | undefined {
  const summary = ctx.getValue(SUMMARY) as Summary | undefined
  const isOpen = summary && (!summary.closed || (isMonitor && summary.watching > 0))
  return isOpen && summary.roundTripId === getScope(ctx).roundTripId ? summary : undefined
}

export function setSummary(ctx: Context, summary: Summary): Context {
  return ctx.setValue(SUMMARY, summary)
}

export function noteModelAnswered(ctx: Context): void {
  const summary = getScope(ctx).within === 'rail' ? undefined : findSummary(ctx)
  if (summary) summary.modelAnswered = true
}
