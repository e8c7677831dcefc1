import { context } from '@opentelemetry/api'
import type OpenAI from 'openai'
import { z } from 'zod'
import type { Message } from '../content/messages.js'
import { currentContext } from '../context/manager.js'
import { enterModel } from '../context/scope.js'
import type { Model, ModelDelta, ModelRequest } from '../engine/types.js'
import { readOpenAIError, readOpenAIReply } from '../outcomes/openai-replies.js'
import { COUNTED_ELSEWHERE } from '../telemetry/chat-span.js'
import { ModelCall, UNOBSERVED } from '../telemetry/model-call.js'
import { noteModelAnswered } from '../telemetry/summary.js'
import { readToFinish } from '../util/finished-stream.js'
import { readSource } from '../util/read-source.js'
import { aFunction, aName, validate } from '../util/validate.js'
import { brokenOff, Fault } from '../verdict/fault.js'
import { DONE, writeEvent } from '../wire/events.js'
import { fromResponse } from '../wire/exchange.js'
import type { Answer } from '../wire/protocol.js'
import { describeReply, firstChoice } from '../wire/protocols/chat/describe.js'
import { setTransport } from '../wire/transport.js'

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
      const choice = completion.choices?.[0]
      if (!choice) throw new Fault('ModelReplyError', `railtrace: ${model} answered with no choice`)
      // Azure leaves the message out when it has filtered all of it.
      const message =
        choice.message ?? (choice.finish_reason === 'content_filter' && { content: '' })
      return { message: message as Message, ...describeReply(completion) }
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
        for await (const chunk of readToFinish(chunks, () => hasFinished).items) {
          checks.add(readOpenAIReply, chunk)
          const delta = toDelta(chunk)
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
      if (!hasFinished && !endsInUsage) throw brokenOff()
    },
  }
  // OpenTelemetry's instrumentations mark the methods that they wrap.
  const isWrapped = () => '__wrapped' in client.chat.completions.create
  setTransport(made, async (body, signal, meter) => {
    const ask = () => client.chat.completions.create({ ...body, model }, { signal })
    const pending = context.with(context.active().setValue(UNOBSERVED, true), ask)
    // A wrapper around the client may have no raw response, or may end its span only on a parsed one.
    if (!('asResponse' in pending) || isWrapped()) return fromParsed(await pending, signal)
    return fromResponse(
      await pending.asResponse(),
      { model: body.model, streams: body.stream },
      signal,
      meter,
    )
  })
  return Object.assign(made, { [COUNTED_ELSEWHERE]: isWrapped })
}

function fromParsed(reply: object, signal: AbortSignal): Answer {
  if (!(Symbol.asyncIterator in reply)) return { status: 200, text: JSON.stringify(reply) }
  return {
    status: 200,
    events: toEvents(readSource(reply as AsyncIterable<object>, context.active(), signal)),
  }
}

async function* toEvents(chunks: AsyncIterable<object>) {
  for await (const data of chunks) yield [writeEvent({ data })]
  yield [DONE.raw]
}

function toDelta(chunk: OpenAI.ChatCompletionChunk): ModelDelta {
  const { role: _, content, tool_calls, ...fields } = firstChoice(chunk)?.delta ?? {}
  const text = typeof content === 'string' ? content : undefined
  const rest = text === undefined ? { ...fields, content } : fields
  return { text, toolCalls: tool_calls ?? undefined, fields: rest, ...describeReply(chunk) }
}
