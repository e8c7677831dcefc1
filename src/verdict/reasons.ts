import { collectEvidence, describeEvidence, type Evidence } from './evidence.js'
import type { RailOutcome } from './outcome.js'

const UNSPECIFIED = 'unspecified'

/** On a result of the engine: the outcome that blocked. Not enumerable, since it holds evidence. */
export const OUTCOME = Symbol.for('railtrace.outcome')

/** A `RailResult`, or a result of the engine. */
interface Explained {
  readonly reason?: string | undefined
  readonly outcome?: RailOutcome
  readonly triggeredRail?: string | undefined
  readonly rail?: string | undefined
}

/** Why a result blocked, for a caller: the reason, else the rail's name. Never evidence. */
export function clientReason(result: Explained): string {
  return findStatedReason(result) ?? (result.triggeredRail || result.rail || UNSPECIFIED)
}

/** Why a result blocked, for a log: the reason, else the evidence, else the rail's name. */
export function displayReason(result: Explained): string {
  const outcome = result.outcome ?? (result as { [OUTCOME]?: RailOutcome })[OUTCOME]
  return (outcome && explain(outcome, collectEvidence(outcome.metadata))) ?? clientReason(result)
}

/** What the rail itself said: its reason, else its evidence. */
export function explain(outcome: Explained, evidence: Evidence): string | undefined {
  return findStatedReason(outcome) ?? (describeEvidence(evidence) || undefined)
}

function findStatedReason({ reason }: Explained): string | undefined {
  return typeof reason === 'string' && reason.trim() ? reason : undefined
}
