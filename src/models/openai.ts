import type OpenAI from 'openai'
import { z } from 'zod'
import type { Model, ModelDelta, ModelRequest } from '../engine/types.js'
import { aFunction, aName, validate } from '../util/validate.js'
import type { Message } from '../verdict/messages.js'
import type { Usage } from '../verdict/record.js'

/** The options of `openaiModel`. */
export interface OpenAIModelOptions {
  /** The model to ask for. A request's `params` cannot change it. */
  model: string
  /** For `gen_ai.provider.name`. Default `openai`. */
  provider?: string | undefined
}

const argumentsSchema = z.object({
  client: z.object({ chat: z.object({ completions: z.object({ create: aFunction() }) }) }),
  options: z.strictObject({ model: aName, provider: aName.default('openai') }),
})

/** A `Model` over the official client's chat completions, so any compatible endpoint serves. */
export function openaiModel(client: Pick<OpenAI, 'chat'>, options: OpenAIModelOptions): Model {
  const { model, provider } = validate(argumentsSchema, { client, options }, 'openaiModel').options

  function bodyOf({ messages, params }: ModelRequest) {
    const { stream: _, stream_options: __, ...rest } = params
    return { ...rest, model, messages: messages as OpenAI.ChatCompletionMessageParam[] }
  }

  return {
    name: model,
    provider,

    async generate(request) {
      const completion = await client.chat.completions.create(bodyOf(request), {
        signal: request.signal,
      })
      const choice = completion.choices?.[0]
      if (!choice) throw new Error(`railtrace: ${model} answered with no choice`)
      return {
        message: choice.message as Message,
        usage: usageOf(completion.usage),
        id: completion.id,
        finishReason: choice.finish_reason ?? undefined,
      }
    },

    async *stream(request): AsyncGenerator<ModelDelta> {
      const stream_options = { ...(request.params.stream_options as object), include_usage: true }
      const chunks = await client.chat.completions.create(
        { ...bodyOf(request), stream: true, stream_options },
        { signal: request.signal },
      )
      let finishReason: string | undefined
      for await (const { id, choices, usage } of chunks) {
        const choice = choices?.find(({ index }) => !index)
        finishReason = choice?.finish_reason ?? finishReason
        const { content, refusal, tool_calls } = choice?.delta ?? {}
        yield {
          id,
          text: content || refusal,
          toolCalls: tool_calls ?? undefined,
          finishReason,
          usage: usageOf(usage),
        }
      }
      // The client ends quietly when a connection closes early, and half a reply would pass for one.
      if (!finishReason)
        throw new Error(`railtrace: the stream from ${model} ended before its reply did`)
    },
  }
}

function usageOf(usage: OpenAI.CompletionUsage | null | undefined): Usage | undefined {
  if (!usage) return undefined
  const { prompt_tokens, completion_tokens, total_tokens, ...details } = usage
  const counts = {
    inputTokens: prompt_tokens,
    outputTokens: completion_tokens,
    totalTokens: total_tokens,
  }
  return Object.keys(details).length > 0 ? { ...counts, details } : counts
}
