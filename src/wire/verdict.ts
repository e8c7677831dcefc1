/** A request's result, as a client gets it. */

import type { Facts } from '../engine/facts.js'
import type { CheckResult, GenerationLog } from '../engine/types.js'
import { errorType } from '../telemetry/errors.js'
import type { RailCallRecord } from '../verdict/record.js'
import type { Problem, Refusal } from './protocol.js'

export function toVerdict({ status, rail, reason, failed, log }: CheckResult) {
  return { status, rail, reason, failed: failed || undefined, log: log && toSendableLog(log) }
}

export function toRefusal(result: CheckResult, facts: Facts, headers: Headers): Refusal {
  return {
    text: result.content,
    id: result.roundTripId,
    guardrails: toVerdict(result),
    facts,
    headers,
  }
}

/** `status` is 400 on a route whose reply has no room for a refusal. */
export function toProblem(result: CheckResult, status = 403): Problem {
  const details = { guardrails: toVerdict(result) }
  return { status, code: 'guardrails_blocked', message: result.content, details }
}

/** An error object can hold a request's headers, so only its type is sent. */
function toSendableLog({ rails, modelCalls, totals }: GenerationLog) {
  const sendable = (record: RailCallRecord) =>
    'error' in record ? { ...record, error: errorType(record.error) } : record
  return { rails: rails.map(sendable), modelCalls: modelCalls.map(sendable), totals }
}

/** An ID with `%`, and anything but ASCII, percent-encoded. */
export function toHeaderValue(id: string): string {
  return id.replace(/[^ -$&-~]+/g, encodeURIComponent)
}
