import { type Context, context } from '@opentelemetry/api'
import { type ChatEnding, ChatSpan } from '../telemetry/chat-span.js'
import { validate } from '../util/validate.js'
import { type Message, serializePrompt, type ToolCall, textOf } from '../verdict/messages.js'
import { type ModelReply, type RailCallRecord, startTiming } from '../verdict/record.js'
import { type Cancellation, withSignal } from './cancellation.js'
import { replyMessageSchema } from './schemas.js'
import type { Model, ModelRequest } from './types.js'

/** A call that railtrace is about to make. */
export interface ModelCall {
  readonly model: Model
  readonly messages: readonly Message[]
  readonly params: ModelRequest['params'] | undefined
  readonly parent: Context
  readonly cancellation: Cancellation
  /** Receives the call's record, if a log is kept. */
  readonly onRecord: ((record: RailCallRecord) => void) | undefined
}

/** Opens the span and the record of a call. `end` closes both; only its first call counts. */
export function beginCall(call: ModelCall, actionName: 'generate' | 'stream') {
  const { model, messages, params = {}, cancellation } = call
  const span = new ChatSpan(model, messages, call.parent)
  const timing = call.onRecord && startTiming()
  let onRecord = call.onRecord
  const request: ModelRequest = withSignal({ messages, params }, cancellation)
  const end = (ending: ChatEnding) => {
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
        ? { completion: completionOf(ending.reply.message), usage: ending.reply.usage }
        : { error: ending.error }),
      ...timing?.(),
    })
    onRecord = undefined
  }
  return { context: span.context, request, end }
}

export async function callModel(call: ModelCall): Promise<ModelReply> {
  const { model, cancellation } = call
  const { context: inModel, request, end } = beginCall(call, 'generate')
  try {
    const reply = checkable(
      await cancellation.race(context.with(inModel, model.generate, model, request)),
    )
    end({ reply })
    return reply
  } catch (error) {
    end({ error, cancelled: cancellation.cancelled })
    throw error
  }
}

/** Keeps of a reply only what rails check: text, a refusal as text, and tool calls. */
export function checkable(reply: ModelReply): ModelReply {
  const { content, refusal, tool_calls } = validate(
    replyMessageSchema,
    reply?.message,
    "the model's message",
  )
  const message = assistantMessage(textOf({ content }) || refusal || '', tool_calls)
  return { message, usage: reply.usage, id: reply.id, finishReason: reply.finishReason }
}

export function assistantMessage(text: string, toolCalls?: readonly ToolCall[] | null): Message {
  if (!toolCalls?.length) return { role: 'assistant', content: text }
  return { role: 'assistant', content: text || null, tool_calls: toolCalls }
}

function completionOf(message: Message): string {
  return [textOf(message), message.tool_calls && JSON.stringify(message.tool_calls)]
    .filter(Boolean)
    .join('\n')
}
