import { context } from '@opentelemetry/api'
import type OpenAI from 'openai'
import { z } from 'zod'
import { currentContext } from '../context/manager.js'
import { enterModel } from '../context/scope.js'
import type { Model, ModelDelta, ModelRequest } from '../engine/types.js'
import { readOpenAIError, readOpenAIReply } from '../outcomes/openai-replies.js'
import { COUNTED_ELSEWHERE } from '../telemetry/chat-span.js'
import { ModelCall } from '../telemetry/model-call.js'
import { noteModelAnswered } from '../telemetry/summary.js'
import { aFunction, aName, validate } from '../util/validate.js'
import { Fault } from '../verdict/fault.js'
import { toModelDelta, toModelReply } from '../wire/protocols/chat/model.js'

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
    const checks = new ModelCall(parent, { model })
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
      const reply = toModelReply(completion)
      if (!reply) throw new Fault('ModelReplyError', `railtrace: ${model} answered with no choice`)
      return reply
    },

    async *stream(request): AsyncGenerator<ModelDelta> {
      const { checks, create, fail } = begin(request)
      const stream_options = { ...(request.params.stream_options as object), include_usage: true }
      const chunks = await create<AsyncIterable<OpenAI.ChatCompletionChunk>>({
        stream: true,
        stream_options,
      })
      let [hasFinished, endsInUsage] = [false, false]
      // A block aborts the call, and the request's span ends before this generator is closed.
      request.signal.addEventListener('abort', () => checks.end())
      try {
        // Says that the provider has answered, which may be long before its first token.
        yield {}
        for await (const chunk of chunks) {
          checks.add(readOpenAIReply, chunk)
          const delta = toModelDelta(chunk)
          // Some providers give no finish reason. Their last chunk has the usage.
          hasFinished ||= Boolean(delta.finishReason)
          endsInUsage = Boolean(delta.usage) && !delta.text && !delta.toolCalls?.length
          yield delta
        }
      } catch (error) {
        fail(error)
      } finally {
        checks.end()
      }
      // The client ends quietly when a connection closes early, and half a reply would pass for one.
      if (!hasFinished && !endsInUsage)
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
