import {
  type AssistantMessage,
  joinTextParts,
  type Message,
  toAssistantMessage,
} from '../../content/messages.js'
import type { ModelReply } from '../../content/model-reply.js'
import { currentContext } from '../../context/manager.js'
import { validate } from '../../util/validate.js'
import { GuardedCall } from '../guarded-call.js'
import { generateReply, type ModelCall } from '../model/call.js'
import { fromParts, toParts } from '../model/reply.js'
import type { Engine } from '../options.js'
import { generateSchema } from '../schemas.js'
import type { GenerateRequest, GenerateResult, Model } from '../types.js'

export async function generate(engine: Engine, request: GenerateRequest): Promise<GenerateResult> {
  const { messages, params } = validate(generateSchema, request, 'generate')
  const model = getModel(engine, 'generate')
  const call = new GuardedCall(engine, 'generate', currentContext(), request)
  return call.run(async () => {
    const reply = await askModel(call, { model, messages, params }, generateReply)
    const parts = reply ? await call.output(toParts(reply.message)) : []
    return toGenerateResult(call, fromParts(parts), reply)
  })
}

export function getModel({ model }: Engine, caller: string): Model {
  if (!model) throw new TypeError(`railtrace: ${caller} needs the model option of createRails`)
  return model
}

/** Runs the input side and then, unless a rail blocks, the model. A speculative call starts earlier. */
export async function askModel<T>(
  call: GuardedCall,
  { model, messages, params }: Pick<ModelCall, 'model' | 'messages' | 'params'>,
  ask: (call: ModelCall) => Promise<T>,
): Promise<T | undefined> {
  const { signal, onRecord } = call
  let answer: Promise<T> | undefined
  function start(checked: readonly Message[]): Promise<T> {
    answer = ask({ model, messages: checked, params, parent: call.span.context, signal, onRecord })
    return answer
  }
  const onRewritten = (checked: readonly Message[]) => void start(checked).catch(() => {})
  await call.input(messages, { looksBack: true, onRewritten })
  if (!call.block) return answer ?? start(call.messages)
  // The block has aborted it. Its span ends before the request's does.
  await answer?.catch(() => {})
  return undefined
}

export function toGenerateResult(
  call: GuardedCall,
  message: Message,
  reply: Omit<ModelReply, 'message'> | undefined,
): GenerateResult {
  const result = call.result(joinTextParts(message)) as GenerateResult
  result.message = (call.block ? toAssistantMessage(call.refusal) : message) as AssistantMessage
  const finishReason = call.block ? 'content_filter' : reply?.finishReason
  if (finishReason) result.finishReason = finishReason
  if (reply?.usage) result.usage = reply.usage
  return result
}
