/** A request's result, as a client gets it. */

import type { Held } from '../engine/memory.js'
import type { CheckResult, GenerationLog } from '../engine/types.js'
import { errorType } from '../telemetry/errors.js'
import type { RailCallRecord } from '../verdict/record.js'
import type { Problem, Refusal } from './protocol.js'

export function toVerdict({ status, rail, reason, failed, log }: CheckResult) {
  return { status, rail, reason, failed: failed || undefined, log: log && toSendableLog(log) }
}

export function toRefusal(result: CheckResult, held: Held): Refusal {
  return { text: result.content, id: result.roundTripId, guardrails: toVerdict(result), held }
}

export function toProblem(result: CheckResult): Problem {
  const details = { guardrails: toVerdict(result) }
  return { status: 403, code: 'guardrails_blocked', message: result.content, details }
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
