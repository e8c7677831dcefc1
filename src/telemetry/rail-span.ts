import type { Attributes, Context, Span } from '@opentelemetry/api'
import { joinOrOpenRoundTrip } from '../context/round-trip.js'
import { enterRail, getScope, type Tokens } from '../context/scope.js'
import {
  type CheckEnding,
  describeEnding,
  describeRail,
  isCaptured,
  type RailCheck,
} from './check.js'
import { capContent, MAX_RAIL_TEXT } from './content.js'
import type { Instruments } from './metrics.js'
import { ATTR, SPAN } from './names.js'
import { readAsSaid, readWithoutQuotes, type Said } from './said.js'
import { settings } from './settings.js'
import { IdSpan, type SpanEnd } from './span.js'
import { findSummary } from './summary.js'
import { publishVerdict, warnOfBroken } from './verdicts.js'

/**
 * The one place where a rail span opens, so that a verdict looks the same wherever it was reached.
 * A check outside any round trip gets one of its own.
 */
export function startRailSpan(check: RailCheck, parent: Context): RailSpan {
  return new RailSpan(check, parent)
}

export type { RailSpan }

class RailSpan extends IdSpan<CheckEnding> {
  /** Set on a span that stands for a rail's checks of earlier messages. */
  checkCount: number | undefined
  readonly #check: RailCheck
  #only: RailCheck | undefined
  /** A check inside a rail is a detail of that rail, which alone decides for the round trip. */
  readonly #isNested: boolean
  readonly #tokens: Tokens
  #said: Said | undefined

  constructor(check: RailCheck, parent: Context) {
    const { type, name, startTime } = check
    const tokens = { input: 0, output: 0 }
    super(
      { name: SPAN.rail(type, name), attributes: describeRail(check), startTime },
      enterRail(joinOrOpenRoundTrip(parent, 'check'), name, tokens),
    )
    this.#check = check
    this.#tokens = tokens
    this.#isNested = getScope(parent).within === 'rail'
  }

  /** Says that a span which was opened for several checks stands for this one. */
  narrowTo(check: RailCheck): this {
    this.#only = check
    return this
  }

  protected report(
    ending: CheckEnding,
    instruments: Instruments | undefined,
    seconds: number,
  ): void {
    const check = this.#check
    if (ending.verdict === 'error' && check.byEngine && !this.isKept) warnOfBroken(check, ending)
    const finished = {
      check,
      ending,
      said: ending.verdict === 'allow' ? undefined : this.#readSaid(ending),
      context: this.context,
    }
    const summary = this.#isNested ? undefined : findSummary(this.context, check.mode === 'monitor')
    if (summary) summary.addCheck(finished, seconds)
    else publishVerdict(finished, instruments)
    if (!instruments) return
    const labels: Attributes = {
      [ATTR.railName]: check.name,
      [ATTR.railType]: check.type,
      [ATTR.railVerdict]: ending.verdict,
    }
    if (check.mode === 'monitor') labels[ATTR.railMode] = 'monitor'
    const { config } = getScope(this.context)
    if (config !== undefined) labels[ATTR.config] = config
    instruments.railDuration.record(seconds / (this.checkCount ?? 1), labels)
    for (const type of ['input', 'output'] as const) {
      if (this.#tokens[type] === 0) continue
      const { [ATTR.railVerdict]: _, ...rail } = labels
      instruments.railTokens.add(this.#tokens[type], { ...rail, [ATTR.tokenType]: type })
    }
  }

  #readSaid(ending: CheckEnding): Said | undefined {
    if (!('outcome' in ending)) return undefined
    const { source, given } = this.#only ?? this.#check
    // Of another library's check, railtrace itself picks what is evidence.
    return (this.#said ??= source
      ? readAsSaid(ending.outcome)
      : readWithoutQuotes(ending.outcome, given))
  }

  protected describe(span: Span, ending: CheckEnding): SpanEnd {
    const { content, mode, capture } = this.#only ?? this.#check
    const { captureContent } = settings()
    const mayQuote = captureContent && 'outcome' in ending
    const said = mayQuote ? readAsSaid(ending.outcome) : this.#readSaid(ending)
    describeEnding(span, this.#check, ending, said)
    const { input, output } = this.#tokens
    if (input + output > 0)
      span.setAttributes({ [ATTR.railInputTokens]: input, [ATTR.railOutputTokens]: output })
    if (this.#only) span.setAttributes(describeRail(this.#only))
    if (this.checkCount !== undefined) span.setAttribute(ATTR.railCheckCount, this.checkCount)
    const { verdict } = ending
    const captures = isCaptured(capture, verdict)
    if ((captureContent || captures) && content !== undefined) {
      const kept = capContent(content, captures ? MAX_RAIL_TEXT : undefined)
      span.setAttribute(ATTR.railContent, kept)
      if (kept !== content) span.setAttribute(ATTR.railContentTruncated, true)
    }
    const would = mode === 'monitor' && 'outcome' in ending ? 'would ' : ''
    return {
      verdict: verdict === 'allow' ? undefined : would + verdict,
      fault: ending.verdict === 'error' ? ending : undefined,
    }
  }
}
