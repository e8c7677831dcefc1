/** What callers get back from a request. */
import type { Message } from '../content/messages.js'
import type { FinishedCheck } from '../telemetry/check.js'
import type { SummarySpan } from '../telemetry/summary-span.js'
import { clientReason, OUTCOME } from '../verdict/reasons.js'
import type { Refused } from './checks/state.js'
import type { CheckResult, CheckSummary } from './types.js'

/** What the rails have decided of a request so far. */
export interface Decision {
  messages: readonly Message[]
  modified: boolean
  block: Refused | undefined
}

export function buildResult(
  ids: SummarySpan,
  { messages, modified, block }: Decision,
  content: string,
) {
  const unblocked = modified ? 'modified' : 'passed'
  const result = {
    status: block ? 'blocked' : unblocked,
    content: block ? block.refusal : content,
    messages,
    failed: block?.outcome.failed ?? false,
    checks: ids.summary.verdicts.map(({ check }) => toSummary(check)),
    roundTripId: ids.roundTripId,
    requestId: ids.requestId,
  } as CheckResult
  if (ids.conversationId !== undefined) result.conversationId = ids.conversationId
  if (block) {
    result.rail = block.rail
    result.reason = clientReason({ reason: block.outcome.reason, rail: block.rail })
    Object.defineProperty(result, OUTCOME, { value: block.outcome })
  }
  return result
}

function toSummary({
  check: { name, type, mode = 'enforce' },
  ending,
}: FinishedCheck): CheckSummary {
  const summary = { rail: name, type, mode, verdict: ending.verdict } as CheckSummary
  if ('outcome' in ending && ending.outcome.reason) summary.reason = ending.outcome.reason
  return summary
}
