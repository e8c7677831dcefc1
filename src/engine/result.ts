/** What callers get back from a request. */

import type { Message } from '../content/messages.js'
import type { RailIds } from '../telemetry/span.js'
import { clientReason, OUTCOME } from '../verdict/reasons.js'
import type { RailCallRecord } from '../verdict/record.js'
import { deriveStatus } from '../verdict/status.js'
import type { Block } from './checks/run-rails.js'
import { buildLog } from './log.js'
import type { CheckResult } from './types.js'

interface Decided {
  readonly span: RailIds
  readonly messages: readonly Message[]
  readonly modified: boolean
  readonly block: Block | undefined
  readonly refusal: string
}

export function buildResult(
  { span, messages, modified, block, refusal }: Decided,
  content: string,
  records: readonly RailCallRecord[] | undefined,
  seconds: number,
): CheckResult {
  const result = {
    status: deriveStatus(block && 'blocked', modified && 'modified'),
    content: block ? refusal : content,
    messages,
    failed: block?.outcome.failed ?? false,
    roundTripId: span.roundTripId,
    requestId: span.requestId,
  } as CheckResult
  if (span.conversationId !== undefined) result.conversationId = span.conversationId
  if (block) {
    result.rail = block.rail
    result.reason = clientReason({ reason: block.outcome.reason, rail: block.rail })
    Object.defineProperty(result, OUTCOME, { value: block.outcome })
  }
  if (records) result.log = buildLog(records, seconds)
  return result
}
