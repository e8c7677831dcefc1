import type { Attributes, Context, Span } from '@opentelemetry/api'
import { getScope } from '../context/scope.js'
import { truncate } from '../util/text.js'
import type { Status } from '../verdict/status.js'
import { isAbort, isBlock } from './errors.js'
import { currentInstruments, type Instruments, withConfig } from './metrics.js'
import { ATTR, SPAN } from './names.js'
import { IdSpan, type SpanEnd } from './span.js'
import { findSummary, Summary, setSummary } from './summary.js'
import { publishVerdict } from './verdicts.js'

/** Which method of the engine ran, or `observe` for checks that others ran. */
export type Operation = 'generate' | 'stream' | 'check' | 'observe'

/** What ended the work, beside its checks. Empty if it ran to its end. */
export interface WorkEnding {
  readonly status?: Status | undefined
  readonly error?: unknown
}

interface Options {
  readonly operation: Operation
  /** It carries on a round trip that has been counted as a request already. */
  readonly resumes?: boolean
  readonly startTime?: number | undefined
  /** What happened before the span could be opened. */
  readonly summary?: Summary
}

/** The ending for an error of the application's or a library's. */
export function endingWith(error: unknown): WorkEnding {
  if (isBlock(error)) return {}
  return isAbort(error) ? { status: 'cancelled' } : { status: 'error', error }
}

/** The parent of a round trip's checks, which says how it ended: a request or a round-trip span. */
export class SummarySpan extends IdSpan<WorkEnding> {
  readonly summary: Summary
  queuedSeconds = 0
  /** The kinds of content that passed unread. */
  readonly unchecked = new Set<string>()
  /** Of a stream: how long its reader waited for text. */
  firstTextSeconds: number | undefined
  /** The model that the request is for, which a blocked one never gets a span of. */
  model: string | undefined
  /** The names of the rails that guard this model call, whether or not they get anything to check. */
  inPlace: readonly string[] | undefined
  /** What an adapter adds, such as MCP's method. */
  attributes: Attributes | undefined
  readonly #outer: Summary | undefined
  readonly #options: Options
  #isPublished = false

  /** `parent` must have a round trip. */
  constructor(options: Options, parent: Context) {
    const { operation, startTime } = options
    // Langfuse keeps only spans that have a `gen_ai` attribute, and the checks need their parent.
    const attributes: Attributes = { [ATTR.genAiOperation]: 'guardrails' }
    if (operation !== 'observe') attributes[ATTR.operation] = operation
    const name = operation === 'observe' ? SPAN.roundTrip : SPAN.request
    super({ name, attributes, startTime }, parent)
    this.#options = options
    this.#outer = findSummary(parent)
    this.summary = options.summary ?? new Summary(this.roundTripId)
    if (operation === 'generate' || operation === 'stream') this.summary.request = this
    this.context = setSummary(this.context, this.summary)
  }

  /** Delays the counting of monitors' verdicts until the returned function is called, so that each counts once. */
  awaitMonitor(): () => void {
    this.summary.watching++
    return () => {
      if (--this.summary.watching === 0 && this.ended) this.#publishVerdicts(currentInstruments())
    }
  }

  #publishVerdicts(instruments: Instruments | undefined): void {
    const { summary } = this
    for (const { rail, check } of summary.verdicts) {
      const isDue = rail.mode === 'monitor' ? summary.watching === 0 : !this.#isPublished
      if (isDue) publishVerdict(check, instruments, summary.ofTools)
    }
    this.#isPublished = true
  }

  protected report(
    ending: WorkEnding,
    instruments: Instruments | undefined,
    seconds: number,
  ): void {
    const { summary } = this
    const { operation, resumes } = this.#options
    summary.closed = true
    summary.addStatus(ending.status ?? 'passed')
    this.#outer?.addPart(summary)
    this.#publishVerdicts(instruments)

    const isRequest = operation !== 'observe' || !(resumes || summary.hasFinishedPart)
    if (!instruments || !isRequest) return
    const scope = getScope(this.context)
    const { config } = scope
    const labels = {
      [ATTR.operation]: operation,
      [ATTR.status]: summary.status,
      ...withConfig(config),
    }
    if (this.firstTextSeconds !== undefined)
      instruments.timeToFirstText.record(this.firstTextSeconds, withConfig(config))
    instruments.requestDuration.record(seconds, labels)
    instruments.countRequest(labels, summary.stoppedBy?.failed === true, scope)
  }

  #describeRails(span: Span): void {
    const all = this.summary.listAll()
    const idle = this.inPlace?.filter((name) => !all.some(({ rail }) => rail.name === name))
    if (idle?.length) span.setAttribute(ATTR.railsIdle, idle)
    if (all.length === 0) return
    span.setAttribute(
      ATTR.railsName,
      all.map(({ rail }) => rail.name),
    )
    span.setAttribute(
      ATTR.railsType,
      all.map(({ rail }) => rail.type),
    )
    span.setAttribute(
      ATTR.railsMode,
      all.map(({ rail }) => rail.mode ?? 'enforce'),
    )
    span.setAttribute(
      ATTR.railsVerdict,
      all.map(({ verdict }) => verdict),
    )
    span.setAttribute(
      ATTR.railsVersion,
      all.map(({ rail }) => rail.version ?? ''),
    )
    span.setAttribute(
      ATTR.railsDuration,
      all.map(({ time }) => time),
    )
  }

  protected describe(span: Span, ending: WorkEnding): SpanEnd {
    const { status, stoppedBy, checked } = this.summary
    if (this.attributes) span.setAttributes(this.attributes)
    span.setAttribute(ATTR.status, status)
    span.setAttribute(ATTR.checked, [...checked])
    this.#describeRails(span)
    if (this.unchecked.size > 0) span.setAttribute(ATTR.unchecked, [...this.unchecked].sort())
    if (this.#options.operation !== 'observe')
      span.setAttribute(ATTR.queueDuration, this.queuedSeconds)
    if (this.model) span.setAttribute(ATTR.model, truncate(this.model))
    if (this.firstTextSeconds !== undefined)
      span.setAttribute(ATTR.timeToFirstText, this.firstTextSeconds)
    if (stoppedBy) {
      span.setAttribute(ATTR.triggeredRail, stoppedBy.rail)
      if (stoppedBy.failed) span.setAttribute(ATTR.failed, true)
    }
    // An error after a block is no fault: it is how the library or the application reports that block.
    const isFault = 'error' in ending && (!stoppedBy || stoppedBy.failed)
    const unstopped = status === 'passed' ? undefined : status
    return {
      verdict: stoppedBy
        ? `${stoppedBy.failed ? 'failed in' : 'blocked by'} ${stoppedBy.rail}`
        : unstopped,
      fault: isFault ? { error: ending.error } : undefined,
    }
  }
}
