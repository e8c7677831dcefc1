/** What has happened in a round trip so far. Checks find it on their context, and report to it. */
import { type Context, createContextKey } from '@opentelemetry/api'
import { getScope } from '../context/scope.js'
import { type RailType, transform } from '../verdict/outcome.js'
import { countCheck, deriveStatus, type RailVerdict, type Status } from '../verdict/status.js'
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
  readonly verdicts: RailVerdict<FinishedCheck>[] = []
  /** The verdicts of the requests inside this one. */
  readonly #ofParts: RailVerdict<FinishedCheck>[] = []
  /** The checks of tools' calls and results that found something. Each gets a log event. */
  readonly ofTools: FinishedCheck[] = []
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

  addCheck(finished: FinishedCheck, seconds = 0): void {
    const { check, ending } = finished
    this.checked.add(check.type)
    if (ending.stop) this.addStop(check.name, ending.verdict === 'error')
    if (ending.verdict === 'transform' && check.mode !== 'monitor' && !check.byEngine)
      this.addStatus('modified')
    const kept = withoutTexts(finished)
    const given = { rail: kept.check, verdict: ending.verdict, check: kept, time: seconds }
    const counts = countCheck(this.verdicts, given, check.earlier === true && !ending.stop)
    if (counts && check.toolName && ending.verdict !== 'allow') this.ofTools.push(kept)
  }

  /** Takes in how a request inside this round trip ended. */
  addPart(part: Summary): void {
    this.addStatus(part.status)
    this.stoppedBy ??= part.stoppedBy
    for (const type of part.checked) this.checked.add(type)
    this.modelAnswered ||= part.modelAnswered
    this.hasFinishedPart = true
    for (const each of part.listAll()) countCheck(this.#ofParts, each, false)
  }

  /** Lists each rail's verdict, from this request and those inside it. A monitor that is still running has none yet. */
  listAll(): readonly RailVerdict<FinishedCheck>[] {
    if (this.#ofParts.length === 0 && this.watching === 0) return this.verdicts
    const all: RailVerdict<FinishedCheck>[] = []
    for (const each of [...this.#ofParts, ...this.verdicts])
      countCheck(all, each, this.watching > 0 && each.rail.mode === 'monitor')
    return all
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
