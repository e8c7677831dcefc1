import { type Attributes, type Context, type Span, SpanKind } from '@opentelemetry/api'
import { ensureRoundTrip, enter } from '../context/scope.js'
import { truncate } from '../util/text.js'
import { collectEvidence } from '../verdict/evidence.js'
import { isRailFault } from '../verdict/fault.js'
import { directionOf, type RailOutcome, type RailType } from '../verdict/outcome.js'
import { explain } from '../verdict/reasons.js'
import { capContent } from './content.js'
import { errorType, recordError } from './errors.js'
import type { Instruments } from './metrics.js'
import { ATTR, evidenceAttribute, SPAN } from './names.js'
import { settings } from './settings.js'
import { IdSpan } from './span.js'

const MAX_REASON = 1000

/** Which check is about to run, and on what. */
export interface RailCheck {
  readonly name: string
  readonly type: RailType
  readonly mode?: 'enforce' | 'monitor' | undefined
  readonly toolName?: string | undefined
  readonly toolCallId?: string | undefined
  readonly windowIndex?: number | undefined
  readonly messageIndex?: number | undefined
  /** A reading of `performance.now()`, for a check that is known only once it has run. */
  readonly startTime?: number | undefined
  /** The checked text. Recorded only with content capture. */
  readonly content?: string | undefined
}

/** How a check ended. `stop` says that this ending stopped the request. */
export type Conclusion =
  | {
      readonly verdict: RailOutcome['decision']
      readonly outcome: RailOutcome
      readonly stop: boolean
    }
  | { readonly verdict: 'error' | 'cancelled'; readonly error: unknown; readonly stop: boolean }

export type RailSpan = IdSpan<Conclusion>

/**
 * The one place where a rail span opens, so that a verdict looks the same wherever it was reached.
 * A check outside any round trip gets one of its own.
 */
export function startRailSpan(check: RailCheck, parent: Context): RailSpan {
  return new CheckSpan(check, enter(ensureRoundTrip(parent), 'rail'))
}

class CheckSpan extends IdSpan<Conclusion> {
  readonly #check: RailCheck

  constructor(check: RailCheck, parent: Context) {
    super(
      SPAN.rail(check.type, check.name),
      SpanKind.INTERNAL,
      startAttributes(check),
      parent,
      check.startTime,
    )
    this.#check = check
  }

  protected describe(span: Span, conclusion: Conclusion): void {
    const { name, content } = this.#check
    span.setAttribute(ATTR.railVerdict, conclusion.verdict)
    if (conclusion.stop) span.setAttribute(ATTR.railStop, true)
    if (content !== undefined && settings().captureContent) {
      span.setAttribute(ATTR.railContent, capContent(content))
    }
    if ('outcome' in conclusion) {
      describeOutcome(span, conclusion.outcome, name)
    } else if (conclusion.verdict === 'error') {
      const { error } = conclusion
      span.setAttribute(
        ATTR.railReason,
        isRailFault(error) ? error.message : `threw ${errorType(error)}`,
      )
      recordError(span, error)
    } else {
      span.setAttribute(ATTR.railReason, 'cancelled before it finished')
    }
  }

  protected override measure(instruments: Instruments, seconds: number, { verdict }: Conclusion) {
    instruments.railDuration.record(seconds, {
      [ATTR.railName]: this.#check.name,
      [ATTR.railType]: this.#check.type,
      [ATTR.railVerdict]: verdict,
    })
  }
}

function startAttributes(check: RailCheck): Attributes {
  const attributes: Attributes = {
    [ATTR.railName]: check.name,
    [ATTR.railType]: check.type,
    [ATTR.railDirection]: directionOf(check.type),
    [ATTR.genAiOperation]: 'apply_guardrail',
    [ATTR.openInferenceKind]: 'GUARDRAIL',
  }
  if (check.mode === 'monitor') attributes[ATTR.railMode] = 'monitor'
  if (check.toolName) attributes[ATTR.toolName] = truncate(check.toolName)
  if (check.toolCallId) attributes[ATTR.toolCallId] = truncate(check.toolCallId)
  if (check.windowIndex !== undefined) attributes[ATTR.railWindowIndex] = check.windowIndex
  if (check.messageIndex !== undefined) attributes[ATTR.railMessageIndex] = check.messageIndex
  return attributes
}

function describeOutcome(span: Span, outcome: RailOutcome, railName: string): void {
  const evidence = collectEvidence(outcome.metadata, settings().redact)
  // The reason is built from the redacted evidence, or it would give back what `redact` took out.
  const reason = explain(outcome, evidence) ?? (outcome.decision === 'allow' ? undefined : railName)
  if (reason !== undefined) span.setAttribute(ATTR.railReason, truncate(reason, MAX_REASON))
  for (const [key, value] of evidence.entries) span.setAttribute(evidenceAttribute(key), value)
  if (evidence.truncated) span.setAttribute(ATTR.railEvidenceTruncated, true)
}
