import { context } from '@opentelemetry/api'
import type OpenAI from 'openai'
import { z } from 'zod'
import type { Message } from '../content/messages.js'
import { currentContext } from '../context/manager.js'
import { enterModel } from '../context/scope.js'
import type { Model, ModelDelta, ModelRequest } from '../engine/types.js'
import { readOpenAIError, readOpenAIReply } from '../outcomes/openai-replies.js'
import { COUNTED_ELSEWHERE } from '../telemetry/chat-span.js'
import { HostedChecks } from '../telemetry/hosted-checks.js'
import { noteModelAnswered } from '../telemetry/summary.js'
import { aFunction, aName, validate } from '../util/validate.js'
import { Fault } from '../verdict/fault.js'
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

/**
 * Makes a `Model` from the official client's chat completions, so any compatible endpoint serves.
 * The provider's own filter results and refusals become rail spans.
 *
 * @example
 * const model = openaiModel(new OpenAI(), { model: 'gpt-4.1-mini' })
 */
export function openaiModel(client: Pick<OpenAI, 'chat'>, options: OpenAIModelOptions): Model {
  const { model, provider } = validate(argumentsSchema, { client, options }, 'openaiModel').options

  function begin({ messages, params, signal }: ModelRequest) {
    const { stream: _, stream_options: __, ...rest } = params
    const parent = currentContext()
    const checks = new HostedChecks(parent)
    async function create<T>(streaming?: object): Promise<T> {
      const body = {
        ...rest,
        model,
        messages: messages as OpenAI.ChatCompletionMessageParam[],
        ...streaming,
      }
      const ask = async () => client.chat.completions.create(body, { signal })
      const answer = await context.with(enterModel(checks.context), ask).catch(fail)
      noteModelAnswered(parent)
      return answer as T
    }
    function fail(error: unknown): never {
      checks.fail(readOpenAIError, error)
      throw error
    }
    return { checks, create, fail }
  }

  const made: Model = {
    name: model,
    provider,

    async generate(request) {
      const { checks, create } = begin(request)
      const completion = await create<OpenAI.ChatCompletion>()
      checks.add(readOpenAIReply, completion)
      checks.end()
      const choice = completion.choices?.[0]
      if (!choice) throw new Fault('ModelReplyError', `railtrace: ${model} answered with no choice`)
      return {
        // Azure leaves the message out when it has filtered all of it.
        message: (choice.message ??
          (choice.finish_reason === 'content_filter' && { content: '' })) as Message,
        usage: toUsage(completion.usage),
        id: completion.id,
        finishReason: choice.finish_reason ?? undefined,
      }
    },

    async *stream(request): AsyncGenerator<ModelDelta> {
      const { checks, create, fail } = begin(request)
      const stream_options = { ...(request.params.stream_options as object), include_usage: true }
      const chunks = await create<AsyncIterable<OpenAI.ChatCompletionChunk>>({
        stream: true,
        stream_options,
      })
      let finishReason: string | undefined
      // A block aborts the call, and the request's span ends before this generator is closed.
      request.signal.addEventListener('abort', () => checks.end())
      try {
        // Says that the provider has answered, which may be long before its first token.
        yield {}
        for await (const chunk of chunks) {
          checks.add(readOpenAIReply, chunk)
          const choice = chunk.choices?.find(({ index }) => !index)
          finishReason = choice?.finish_reason || finishReason
          const { role: _, content, tool_calls, ...fields } = choice?.delta ?? {}
          const text = typeof content === 'string' ? content : undefined
          yield {
            id: chunk.id,
            text,
            toolCalls: tool_calls ?? undefined,
            fields: text === undefined ? { ...fields, content } : fields,
            finishReason,
            usage: toUsage(chunk.usage),
          }
        }
      } catch (error) {
        fail(error)
      } finally {
        checks.end()
      }
      // The client ends quietly when a connection closes early, and half a reply would pass for one.
      if (!finishReason)
        throw new Fault(
          'ModelReplyError',
          `railtrace: the stream from ${model} ended before its reply did`,
        )
    },
  }
  // OpenTelemetry's instrumentations mark the methods that they wrap.
  return Object.assign(made, {
    [COUNTED_ELSEWHERE]: () => '__wrapped' in client.chat.completions.create,
  })
}

function toUsage(usage: OpenAI.CompletionUsage | null | undefined): Usage | undefined {
  if (!usage) return undefined
  const { prompt_tokens, completion_tokens, total_tokens, ...details } = usage
  const counts = {
    inputTokens: prompt_tokens,
    outputTokens: completion_tokens,
    totalTokens: total_tokens,
  }
  return Object.keys(details).length > 0 ? { ...counts, details } : counts
}
