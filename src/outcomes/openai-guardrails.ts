import { Fault } from '../verdict/fault.js'
import { allow, block, type RailOutcome, transform } from '../verdict/outcome.js'

/** The result of one check of `@openai/guardrails`. */
export interface GuardrailsResult {
  tripwireTriggered: boolean
  executionFailed?: boolean | undefined
  originalException?: unknown
  info?: Readonly<Record<string, unknown>> | undefined
}

/** Lists of raw matches in `info`, of which only the length is evidence. */
const MATCH_LISTS = { detected_secrets: 'secrets', matchedKeywords: 'keywords', blocked: 'urls' }

/**
 * Reads a result of `@openai/guardrails`. Personal data that the check found and did not block
 * is a `transform` to the masked text.
 * @throws if the check crashed, so that the rail's failure policy applies.
 */
export function fromOpenAIGuardrails(result: GuardrailsResult): RailOutcome {
  if (result?.executionFailed)
    throw result.originalException ?? new Fault('RailServiceError', 'the check failed to run')
  if (typeof result?.tripwireTriggered !== 'boolean') {
    throw new Fault(
      'RailOutcomeError',
      'returned something other than a result of @openai/guardrails',
    )
  }
  const details = { metadata: readEvidence(result) }
  if (result.tripwireTriggered) return block(details)
  const masked = maskedText(result)
  return masked === undefined ? allow(details) : transform(masked, details)
}

export function maskedText({ info }: GuardrailsResult): string | undefined {
  return entityCounts(info).length > 0 && typeof info?.checked_text === 'string'
    ? info.checked_text
    : undefined
}

/** From an allow-list, since `info` also holds raw matches and the whole text. */
export function readEvidence({ info = {} }: GuardrailsResult): Record<string, unknown> {
  const entities = entityCounts(info)
  const matches = Object.entries(MATCH_LISTS).map(
    ([key, label]) => [label, count(info[key])] as const,
  )
  const number = (value: unknown) => (typeof value === 'number' ? value : undefined)
  return {
    entity_types: entities.map(([type]) => type),
    counts: Object.fromEntries([...entities, ...matches.filter(([, count]) => count > 0)]),
    categories: count(info.flagged_categories) > 0 ? info.flagged_categories : undefined,
    confidence: number(info.confidence),
    threshold: number(info.threshold),
  }
}

function entityCounts(info: GuardrailsResult['info']) {
  return Object.entries(Object(info?.detected_entities))
    .map(([type, found]) => [type, count(found)] as const)
    .filter(([, count]) => count > 0)
}

function count(list: unknown): number {
  return Array.isArray(list) ? list.length : 0
}
