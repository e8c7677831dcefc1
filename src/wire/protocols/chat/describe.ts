import type OpenAI from 'openai'
import type { ModelReply } from '../../../content/messages.js'
import { type Json, toList } from '../../../util/json.js'
import type { Usage } from '../../../verdict/record.js'

type Reply = OpenAI.ChatCompletion | OpenAI.ChatCompletionChunk

export function firstChoice(reply: Reply): Json {
  return toList(reply.choices).find((choice) => !choice?.index)
}

/** What a completion, or a chunk of one, says of itself. */
export function describeReply(reply: Reply): Omit<ModelReply, 'message'> {
  const finishReason = firstChoice(reply)?.finish_reason || undefined
  const usage = reply.usage ? readUsage(reply.usage) : undefined
  return { id: reply.id, model: reply.model, finishReason, usage }
}

function readUsage(usage: OpenAI.CompletionUsage): Usage {
  const { prompt_tokens, completion_tokens, total_tokens, ...details } = usage
  const counts = {
    inputTokens: prompt_tokens,
    outputTokens: completion_tokens,
    totalTokens: total_tokens,
  }
  return Object.keys(details).length > 0 ? { ...counts, details } : counts
}
