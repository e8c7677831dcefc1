/** A call that railtrace itself makes to a model, with its span and its record in the log. */
import { type Context, context } from '@opentelemetry/api'
import {
  joinTextParts,
  type Message,
  type ModelReply,
  serializePrompt,
} from '../../content/messages.js'
import { type ChatEnding, ChatSpan, type NamedModel } from '../../telemetry/chat-span.js'
import { race } from '../../util/abort.js'
import { validate } from '../../util/validate.js'
import { brokenOff, ENDED_IN_ERROR } from '../../verdict/fault.js'
import { type RailCallRecord, startTiming } from '../../verdict/record.js'
import { replyMessageSchema } from '../schemas.js'
import type { Model, ModelDelta, ModelRequest } from '../types.js'

/** The request, or the rail, that calls a model. */
export interface ModelCaller {
  readonly parent: Context
  readonly signal: AbortSignal
  /** Receives the call's record, if a log is kept. */
  readonly onRecord: ((record: RailCallRecord) => void) | undefined
}

export async function generateReply(
  caller: ModelCaller,
  model: Model,
  messages: readonly Message[],
  params: ModelRequest['params'] = {},
): Promise<ModelReply> {
  const { signal } = caller
  const { inModel, end } = beginCall(caller, model, messages, 'generate')
  try {
    const asked = context.with(inModel, model.generate, model, { messages, params, signal })
    const reply = parseReply(await race(asked, signal))
    assertFinished(reply)
    end({ reply })
    return reply
  } catch (error) {
    end({ error, cancelled: signal.aborted })
    throw error
  }
}

/** A copy of a model's reply, with the fields that a `ModelReply` has. */
export function parseReply(reply: ModelReply): ModelReply {
  const message = validate(replyMessageSchema, reply?.message, "the model's message")
  const { usage, id, model, finishReason } = reply
  message.role = 'assistant'
  return { message: message as unknown as Message, usage, id, model, finishReason }
}

/** @throws if the provider says that it broke off. The text may then end in half a match. */
export function assertFinished({ finishReason }: { finishReason?: unknown }): void {
  if (finishReason === 'error') throw brokenOff(ENDED_IN_ERROR)
}

export function openStream(model: Model, request: ModelRequest) {
  return model.stream ? model.stream(request) : inOnePiece(model, request)
}

async function* inOnePiece(model: Model, request: ModelRequest): AsyncGenerator<ModelDelta> {
  const { message, ...facts } = parseReply(await model.generate(request))
  const { role: _, tool_calls, ...fields } = message
  yield { ...facts, fields, toolCalls: tool_calls?.map((call, index) => ({ ...call, index })) }
}

/** Opens the span and the record of a call. `end` closes both; only its first call counts. */
export function beginCall(
  { parent, signal, onRecord }: ModelCaller,
  model: NamedModel,
  messages: readonly Message[],
  actionName: 'generate' | 'stream',
) {
  signal.throwIfAborted()
  const span = new ChatSpan(model, messages, parent)
  const timing = onRecord && startTiming()
  function end(ending: ChatEnding): void {
    if (span.ended) return
    span.end(ending)
    onRecord?.({
      flow: 'generation',
      railType: 'generation',
      isSafe: true,
      madeCall: true,
      actionName,
      task: 'generation',
      requestId: span.requestId,
      llmModelName: model.name,
      llmProviderName: model.provider,
      prompt: serializePrompt(messages),
      ...('reply' in ending
        ? { completion: toCompletion(ending.reply.message), usage: ending.reply.usage }
        : { error: ending.error }),
      ...timing?.(),
    })
  }
  return { inModel: span.context, end }
}

function toCompletion(message: Message): string {
  const calls = message.tool_calls?.length && JSON.stringify(message.tool_calls)
  return [joinTextParts(message) || message.refusal, calls].filter(Boolean).join('\n')
}
