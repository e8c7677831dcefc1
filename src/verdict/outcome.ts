/** What a rail checks. */
export type RailType = 'input' | 'output' | 'tool_call' | 'tool_result'

/** Every rail type, in the order in which a model call meets them. */
export const RAIL_TYPES = ['tool_result', 'input', 'tool_call', 'output'] as const

/** The direction of a check: what goes to the model, or what comes back. */
export const RailDirection = Object.freeze({ Input: 'Input', Output: 'Output' } as const)
export type RailDirection = (typeof RailDirection)[keyof typeof RailDirection]

export function toDirection(type: RailType): RailDirection {
  return type === 'input' || type === 'tool_result' ? RailDirection.Input : RailDirection.Output
}

/** What a rail says beside its decision. */
export interface OutcomeDetails {
  /** Reaches callers as written. A span gets it without quotes of the checked text. */
  readonly reason?: string | undefined
  /** The evidence. It reaches spans and logs, never a caller. */
  readonly metadata?: object | undefined
}

/** On an outcome: details that may quote the text, for spans with content capture alone. */
export const CAPTURED = Symbol.for('railtrace.captured')

/** On an outcome of a built-in rail: its details are known to quote nothing, whatever words they have. */
export const QUOTES_NOTHING = Symbol.for('railtrace.quotes-nothing')

/** What a rail concluded. Make one with `allow`, `block`, `transform` or `ask`. */
export interface RailOutcome {
  readonly decision: 'allow' | 'block' | 'transform' | 'ask'
  readonly reason?: string
  readonly metadata: Readonly<Record<string, unknown>>
  /** The replacement text of a `transform`. */
  readonly text?: string
  /** True only for a block that railtrace made because a rail broke. */
  readonly failed: boolean
}

const NO_METADATA = Object.freeze({})
const PLAIN_ALLOW = outcome('allow')

/** Lets the text through. A string is the reason. */
export function allow(details?: OutcomeDetails | string): RailOutcome {
  return details === undefined ? PLAIN_ALLOW : outcome('allow', details)
}

/**
 * Stops the request. A string is the reason.
 *
 * @example
 * block('too long')
 * block({ reason: 'toxic', metadata: { score: 0.97 } })
 */
export function block(details?: OutcomeDetails | string): RailOutcome {
  return outcome('block', details)
}

/** For a tool-call rail: the call runs only if a person says yes. A string is the reason, which that person reads. */
export function ask(details?: OutcomeDetails | string): RailOutcome {
  return outcome('ask', details)
}

/** Replaces the text. In the engine, only a rail that declares `rewrites` may return this. */
export function transform(text: string, details?: OutcomeDetails | string): RailOutcome {
  if (typeof text !== 'string') {
    throw new TypeError(`railtrace: transform needs the new text as a string, not ${typeof text}`)
  }
  return outcome('transform', details, text)
}

/** The block that stands in for the verdict of a broken rail. */
export const FAILED_OUTCOME: RailOutcome = Object.freeze({
  ...block({ reason: 'the check could not be completed' }),
  failed: true,
})

function outcome(
  decision: RailOutcome['decision'],
  given: OutcomeDetails | string = {},
  text?: string,
) {
  const details: OutcomeDetails = typeof given === 'string' ? { reason: given } : given
  const made: { -readonly [K in keyof RailOutcome]: RailOutcome[K] } = {
    decision,
    metadata: (details.metadata ?? NO_METADATA) as RailOutcome['metadata'],
    failed: false,
  }
  if (details.reason !== undefined) made.reason = details.reason
  if (text !== undefined) made.text = text
  return Object.freeze(made)
}

export function quotingNothing(outcome: RailOutcome): RailOutcome {
  return Object.defineProperty({ ...outcome }, QUOTES_NOTHING, { value: true })
}

/** By shape, so that an outcome from another copy of the package counts too. */
export function isOutcome(value: unknown): value is RailOutcome {
  if (typeof value !== 'object' || value === null) return false
  const { decision, text } = value as Partial<RailOutcome>
  if (decision === 'transform') return typeof text === 'string'
  return decision === 'allow' || decision === 'block' || decision === 'ask'
}
