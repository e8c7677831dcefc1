/** A call that railtrace itself makes to a model, with its span and its record in the log. */
import { type Context, context } from '@opentelemetry/api'
import { joinTextParts, type Message, serializePrompt } from '../../content/messages.js'
import type { ModelReply } from '../../content/model-reply.js'
import { type ChatEnding, ChatSpan } from '../../telemetry/chat-span.js'
import { settings } from '../../telemetry/settings.js'
import { onAbort, race } from '../../util/abort.js'
import { type RailCallRecord, startTiming } from '../../verdict/record.js'
import { readSource } from '../streaming/source.js'
import type { Model, ModelDelta, ModelRequest } from '../types.js'
import { StreamedReply } from './deltas.js'
import { parseReply } from './reply.js'

export interface ModelCall {
  readonly model: Model
  readonly messages: readonly Message[]
  readonly params: ModelRequest['params'] | undefined
  readonly parent: Context
  readonly signal: AbortSignal
  /** Receives the call's record, if a log is kept. */
  readonly onRecord: ((record: RailCallRecord) => void) | undefined
}

export async function generateReply(call: ModelCall): Promise<ModelReply> {
  const { model, signal } = call
  const { inModel, request, end } = beginCall(call, 'generate')
  try {
    const reply = parseReply(
      await race(context.with(inModel, model.generate, model, request), signal),
    )
    end({ reply })
    return reply
  } catch (error) {
    end({ error, cancelled: signal.aborted })
    throw error
  }
}

export async function streamReply(call: ModelCall): Promise<StreamedReply> {
  const { model, signal } = call
  const { inModel, request, end } = beginCall(call, 'stream')
  onAbort(signal, (error) => end({ error, cancelled: true }))
  const onError = (error: unknown) => end({ error, cancelled: false })
  try {
    const deltas = context.with(inModel, () =>
      model.stream ? model.stream(request) : inOnePiece(model, request),
    )
    return new StreamedReply(readSource(deltas, inModel, signal), {
      keepsText: call.onRecord !== undefined || settings().captureContent,
      onEnd: (reply) => end({ reply }),
      onError,
    })
  } catch (error) {
    onError(error)
    throw error
  }
}

async function* inOnePiece(model: Model, request: ModelRequest): AsyncGenerator<ModelDelta> {
  const { message, ...facts } = parseReply(await model.generate(request))
  const { role: _, tool_calls, ...fields } = message
  yield { ...facts, fields, toolCalls: tool_calls?.map((call, index) => ({ ...call, index })) }
}

/** Opens the span and the record of a call. `end` closes both; only its first call counts. */
function beginCall(call: ModelCall, actionName: 'generate' | 'stream') {
  const { model, messages, params = {}, signal, onRecord } = call
  signal.throwIfAborted()
  const span = new ChatSpan(model, messages, call.parent)
  const timing = onRecord && startTiming()
  const request: ModelRequest = { messages, params, signal }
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
  return { inModel: span.context, request, end }
}

function toCompletion(message: Message): string {
  const calls = message.tool_calls?.length && JSON.stringify(message.tool_calls)
  return [joinTextParts(message) || message.refusal, calls].filter(Boolean).join('\n')
}
