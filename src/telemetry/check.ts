/** A check and its ending as data, and as the attributes of a span or a log event. */
import type { Attributes, AttributeValue, Context } from '@opentelemetry/api'
import { truncate } from '../util/text.js'
import { collectEvidence } from '../verdict/evidence.js'
import { isFault } from '../verdict/fault.js'
import {
  CAPTURED,
  type OutcomeDetails,
  type RailOutcome,
  type RailType,
  toDirection,
} from '../verdict/outcome.js'
import { explain } from '../verdict/reasons.js'
import { errorType } from './errors.js'
import { ATTR, evidenceAttribute } from './names.js'
import { settings } from './settings.js'

const MAX_REASON = 1000

/** Which rail runs. */
export interface RailIdentity {
  readonly name: string
  readonly type: RailType
  readonly mode?: 'enforce' | 'monitor' | undefined
}

/** Which check is about to run, and on what. */
export interface RailCheck extends RailIdentity {
  readonly version?: string | undefined
  /** Content capture for this rail alone. */
  readonly capture?: 'flagged' | 'all' | undefined
  /** The library or provider that runs it, when railtrace only observes. */
  readonly source?: string | undefined
  /** The engine says by itself whether a rewrite took effect. */
  readonly byEngine?: boolean
  /** It is on a message from before the current turn. */
  readonly earlier?: boolean | undefined
  readonly part?: 'reasoning' | 'metadata' | undefined
  readonly toolName?: string | undefined
  readonly toolCallId?: string | undefined
  readonly windowIndex?: number | undefined
  readonly messageIndex?: number | undefined
  /** A reading of `performance.now()`, for a check that is known only once it has run. */
  readonly startTime?: number | undefined
  /** The checked text. Recorded only with content capture. */
  readonly content?: string | undefined
}

/** How a check ended. `stop` says that this stopped the request. */
export type CheckEnding = { readonly stop: boolean } & (
  | { readonly verdict: RailOutcome['decision']; readonly outcome: RailOutcome }
  | { readonly verdict: 'error' | 'cancelled'; readonly error: unknown }
)

export interface FinishedCheck {
  readonly check: RailCheck
  readonly ending: CheckEnding
  readonly context: Context
}

export function fromOutcome(outcome: RailOutcome, enforced = true): CheckEnding {
  return { verdict: outcome.decision, outcome, stop: enforced && outcome.decision === 'block' }
}

export function describeRail(check: RailCheck): Attributes {
  const attributes: Attributes = {}
  attributes[ATTR.railName] = check.name
  attributes[ATTR.railType] = check.type
  attributes[ATTR.railDirection] = toDirection(check.type)
  attributes[ATTR.genAiOperation] = 'apply_guardrail'
  attributes[ATTR.openInferenceKind] = 'GUARDRAIL'
  if (check.mode === 'monitor') attributes[ATTR.railMode] = 'monitor'
  if (check.version) attributes[ATTR.railVersion] = check.version
  if (check.source) attributes[ATTR.railSource] = check.source
  if (check.part) attributes[ATTR.railPart] = check.part
  if (check.toolName) attributes[ATTR.toolName] = truncate(check.toolName)
  if (check.toolCallId) attributes[ATTR.toolCallId] = truncate(check.toolCallId)
  if (check.windowIndex !== undefined) attributes[ATTR.railWindowIndex] = check.windowIndex
  if (check.messageIndex !== undefined) attributes[ATTR.railMessageIndex] = check.messageIndex
  return attributes
}

/** Writes to a span, or to a log event's attributes. `mayQuote` lets in what a rail gave for content capture alone. */
export function describeEnding(
  span: { setAttribute(key: string, value: AttributeValue): unknown },
  check: RailCheck,
  ending: CheckEnding,
  mayQuote = false,
): void {
  span.setAttribute(ATTR.railVerdict, ending.verdict)
  if (ending.stop) span.setAttribute(ATTR.railStop, true)
  if (!('outcome' in ending)) {
    const { verdict, error } = ending
    const failure = isFault(error) ? error.message : `threw ${errorType(error)}`
    span.setAttribute(
      ATTR.railReason,
      verdict === 'error' ? failure : 'cancelled before it finished',
    )
    return
  }
  const captured = mayQuote && (ending.outcome as { [CAPTURED]?: OutcomeDetails })[CAPTURED]
  const said = captured || ending.outcome
  const evidence = collectEvidence(said.metadata, settings().redact)
  // The reason is built from the redacted evidence, or it would give back what `redact` took out.
  const reason = explain(said, evidence) ?? (ending.verdict === 'allow' ? undefined : check.name)
  if (reason !== undefined) span.setAttribute(ATTR.railReason, truncate(reason, MAX_REASON))
  for (const [key, value] of evidence.entries) span.setAttribute(evidenceAttribute(key), value)
  if (evidence.truncated) span.setAttribute(ATTR.railEvidenceTruncated, true)
}
