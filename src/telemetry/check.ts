/** A check and its ending as data, and as the attributes of a span or a log event. */
import type { Attributes, AttributeValue, Context } from '@opentelemetry/api'
import { truncate } from '../util/text.js'
import { isFault } from '../verdict/fault.js'
import { type RailOutcome, type RailType, toDirection } from '../verdict/outcome.js'
import { errorType } from './errors.js'
import { ATTR, evidenceAttribute } from './names.js'
import type { Said } from './said.js'

const MAX_REASON = 1000

/** Which rail runs. */
export interface RailIdentity {
  readonly name: string
  readonly type: RailType
  readonly mode?: 'enforce' | 'monitor' | undefined
  readonly version?: string | undefined
}

/** Which check is about to run, and on what. */
export interface RailCheck extends RailIdentity {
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
  content?: string | undefined
  /** What the rail was given. Its reason and evidence may not quote it. */
  readonly given?: unknown
}

/** How a check ended. `stop` says that this stopped the request. */
export type CheckEnding = { readonly stop: boolean } & (
  | { readonly verdict: RailOutcome['decision']; readonly outcome: RailOutcome }
  | { readonly verdict: 'error' | 'cancelled'; readonly error: unknown }
)

export interface FinishedCheck {
  readonly check: RailCheck
  readonly ending: CheckEnding
  /** Set for a verdict that gets a log event. */
  readonly said: Said | undefined
  readonly context: Context
}

export function fromOutcome(outcome: RailOutcome, enforced = true): CheckEnding {
  return { verdict: outcome.decision, outcome, stop: enforced && outcome.decision === 'block' }
}

/** Whether a rail's own `capture` keeps the text of a check with this verdict. */
export function isCaptured(
  capture: RailCheck['capture'],
  verdict: CheckEnding['verdict'],
): boolean {
  return (
    capture === 'all' || (capture === 'flagged' && verdict !== 'allow' && verdict !== 'cancelled')
  )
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
  if (check.earlier) attributes[ATTR.railEarlier] = true
  if (check.part) attributes[ATTR.railPart] = check.part
  if (check.toolName) attributes[ATTR.toolName] = truncate(check.toolName)
  if (check.toolCallId) attributes[ATTR.toolCallId] = truncate(check.toolCallId)
  if (check.windowIndex !== undefined) attributes[ATTR.railWindowIndex] = check.windowIndex
  if (check.messageIndex !== undefined) attributes[ATTR.railMessageIndex] = check.messageIndex
  return attributes
}

/** Writes to a span, or to a log event's attributes. */
export function describeEnding(
  span: { setAttribute(key: string, value: AttributeValue): unknown },
  check: RailCheck,
  ending: CheckEnding,
  said: Said | undefined,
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
  const reason = said?.reason ?? (ending.verdict === 'allow' ? undefined : check.name)
  if (reason !== undefined) span.setAttribute(ATTR.railReason, truncate(reason, MAX_REASON))
  for (const [key, value] of said?.evidence.entries ?? [])
    span.setAttribute(evidenceAttribute(key), value)
  if (said?.evidence.truncated) span.setAttribute(ATTR.railEvidenceTruncated, true)
}
