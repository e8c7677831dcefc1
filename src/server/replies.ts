/** The engine's results in OpenAI's protocol. */
import type { CheckResult, GenerateResult, GenerationLog, StreamEvent } from '../engine/types.js'
import { errorType } from '../telemetry/errors.js'
import type { RailCallRecord, Usage } from '../verdict/record.js'

/** The fields that every chunk of one reply repeats. */
export function replyHead(roundTripId: string, model: string) {
  return { id: `chatcmpl-${roundTripId}`, created: Math.floor(Date.now() / 1000), model }
}

type Head = ReturnType<typeof replyHead>

export function toVerdict({ status, rail, reason, failed, log }: CheckResult) {
  return { status, rail, reason, failed: failed || undefined, log: log && sendableLog(log) }
}

export function completion(head: Head, result: GenerateResult) {
  return {
    ...head,
    object: 'chat.completion',
    choices: [
      {
        index: 0,
        message: toMessage(result),
        logprobs: null,
        finish_reason: toFinishReason(result),
      },
    ],
    usage: toUsage(result.usage),
    guardrails: toVerdict(result),
  }
}

/** Makes the function that turns each event of one stream into chunks. */
export function chunker(head: Head, includeUsage: boolean): (event: StreamEvent) => object[] {
  let begun = false
  const chunk = (rest: object) => ({ ...head, object: 'chat.completion.chunk', ...rest })
  const delta = (delta: object, finish_reason: string | null = null) => {
    const role = begun ? undefined : 'assistant'
    begun = true
    return chunk({ choices: [{ index: 0, delta: { role, ...delta }, finish_reason }] })
  }
  return (event) => {
    if (event.type === 'text')
      return [delta({ [event.refusal ? 'refusal' : 'content']: event.text })]
    if (event.type === 'tool_calls') {
      return [delta({ tool_calls: event.toolCalls.map((call, index) => ({ index, ...call })) })]
    }
    const { result } = event
    const { role: _, content: __, tool_calls: ___, ...fields } = result.message
    const refusal = `${begun ? '\n\n' : ''}${result.content}`
    return [
      ...(result.status === 'blocked' ? [delta({ content: refusal })] : []),
      ...(Object.keys(fields).length > 0 ? [delta(fields)] : []),
      { ...delta({}, toFinishReason(result)), guardrails: toVerdict(result) },
      ...(includeUsage && result.usage
        ? [chunk({ choices: [], usage: toUsage(result.usage) })]
        : []),
    ]
  }
}

/** The engine gives a model's refusal as the content, too. The protocol has it in `refusal` alone. */
function toMessage({ message }: GenerateResult) {
  const { refusal = null } = message
  return {
    ...message,
    content: refusal !== null && refusal === message.content ? null : message.content,
    refusal,
  }
}

function toFinishReason({ finishReason, message }: GenerateResult): string {
  return finishReason ?? (message.tool_calls ? 'tool_calls' : 'stop')
}

function toUsage(usage: Usage | undefined) {
  if (!usage) return undefined
  const { inputTokens = 0, outputTokens = 0, totalTokens = inputTokens + outputTokens } = usage
  return {
    ...usage.details,
    prompt_tokens: inputTokens,
    completion_tokens: outputTokens,
    total_tokens: totalTokens,
  }
}

/** An error object can hold a request's headers, so only its type is sent. */
function sendableLog({ rails, modelCalls, totals }: GenerationLog) {
  const sendable = (record: RailCallRecord) =>
    'error' in record ? { ...record, error: errorType(record.error) } : record
  return { rails: rails.map(sendable), modelCalls: modelCalls.map(sendable), totals }
}
