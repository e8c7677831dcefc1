/** Chat completions as the replies and deltas of a `Model`, and back. */
import type { Message } from '../../../content/messages.js'
import type { ModelReply } from '../../../content/model-reply.js'
import type { ModelDelta } from '../../../engine/types.js'
import { type Json, toList } from '../../../util/json.js'
import type { Usage } from '../../../verdict/record.js'

const firstChoice = (reply: Json): Json => toList(reply?.choices).find((choice) => !choice?.index)

export function readFacts(reply: Json): Omit<ModelReply, 'message'> {
  const finishReason = firstChoice(reply)?.finish_reason || undefined
  return { id: reply.id, model: reply.model, finishReason, usage: readUsage(reply.usage) }
}

/** `undefined` if the completion has no choice. */
export function toModelReply(raw: Json): ModelReply | undefined {
  const choice = raw.choices?.[0]
  // Azure leaves the message out when it has filtered all of it.
  const message = choice?.message ?? (choice?.finish_reason === 'content_filter' && { content: '' })
  return choice && { message, raw, ...readFacts(raw) }
}

export function toModelDelta(raw: Json): ModelDelta {
  const { role: _, content, tool_calls, ...fields } = firstChoice(raw)?.delta ?? {}
  const text = typeof content === 'string' ? content : undefined
  const rest = text === undefined ? { ...fields, content } : fields
  return { text, toolCalls: tool_calls ?? undefined, fields: rest, raw, ...readFacts(raw) }
}

export function toCompletion(head: object, reply: ModelReply): Json {
  const { message, raw } = reply
  const choice = {
    index: 0,
    logprobs: null,
    ...firstChoice(raw),
    message: { refusal: null, ...message },
  }
  return {
    ...(raw as object),
    ...withHead(head, raw, 'chat.completion'),
    choices: [{ ...choice, finish_reason: toFinishReason(reply) }],
    usage: writeUsage(reply.usage),
  }
}

/** A chunk that has `delta`, and whatever else the provider's chunk `raw` had beside its own. */
export function toChunk(
  head: object,
  raw: Json,
  delta?: object,
  finish_reason: string | null = null,
): Json {
  const choice = firstChoice(raw)
  const choices =
    choice || delta ? [{ ...choice, index: 0, delta: delta ?? {}, finish_reason }] : []
  return { ...raw, ...withHead(head, raw, 'chat.completion.chunk'), choices }
}

/** What a streamed message has beside its text. */
export function toLastDelta({ role: _, content: __, tool_calls, ...fields }: Message): object {
  const calls = tool_calls?.map((call, index) => ({ index, ...call }))
  return { ...fields, ...(calls?.length && { tool_calls: calls }) }
}

export function toFinishReason({ finishReason, message }: ModelReply): string {
  return finishReason ?? (message.tool_calls?.length ? 'tool_calls' : 'stop')
}

function withHead(head: object, raw: Json, object: string) {
  return { object, ...head, ...(raw?.created && { created: raw.created }) }
}

function readUsage(usage: Json): Usage | undefined {
  if (!usage) return undefined
  const { prompt_tokens, completion_tokens, total_tokens, ...details } = usage
  const counts = {
    inputTokens: prompt_tokens,
    outputTokens: completion_tokens,
    totalTokens: total_tokens,
  }
  return Object.keys(details).length > 0 ? { ...counts, details } : counts
}

export function writeUsage(usage: Usage | undefined) {
  if (!usage) return undefined
  const { inputTokens = 0, outputTokens = 0, totalTokens = inputTokens + outputTokens } = usage
  return {
    ...usage.details,
    prompt_tokens: inputTokens,
    completion_tokens: outputTokens,
    total_tokens: totalTokens,
  }
}
