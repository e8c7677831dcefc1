import {
  type AssistantMessage,
  joinTextParts,
  type Message,
  toAssistantMessage,
} from '../../content/messages.js'
import type { ModelReply } from '../../content/model-reply.js'
import { readPrediction, withPrediction } from '../../content/prediction.js'
import { currentContext } from '../../context/manager.js'
import { validate } from '../../util/validate.js'
import type { Engine } from '../engine.js'
import { GuardedCall } from '../guarded-call.js'
import { generateReply } from '../model/call.js'
import { fromParts, toParts } from '../model/reply.js'
import { joinText } from '../parts.js'
import { generateSchema } from '../schemas.js'
import type { GenerateRequest, GenerateResult, Model } from '../types.js'

export async function generate(engine: Engine, request: GenerateRequest): Promise<GenerateResult> {
  const { messages, params = {} } = validate(generateSchema, request, 'generate')
  const model = getModel(engine, 'generate')
  const call = new GuardedCall(engine, 'generate', currentContext(), request)
  try {
    const reply = await call.ask(messages, { texts: readPrediction(params) }, (checked) =>
      generateReply(call.caller, model, checked.messages, withPrediction(params, checked.texts)),
    )
    const written = reply ? toParts(reply.message) : []
    const parts = reply ? (await call.output(written)).parts : []
    return await endGeneration(call, fromParts(parts, joinText(written)), reply)
  } catch (error) {
    call.fail(error)
    throw error
  }
}

export function getModel({ model }: Engine, caller: string): Model {
  if (!model) throw new TypeError(`railtrace: ${caller} needs the model option of createRails`)
  return model
}

export async function endGeneration(call: GuardedCall, message: Message, reply?: ModelReply) {
  const result = (await call.end(joinTextParts(message))) as GenerateResult
  const isBlocked = result.status === 'blocked'
  result.message = (isBlocked ? toAssistantMessage(result.content) : message) as AssistantMessage
  const finishReason = isBlocked ? 'content_filter' : reply?.finishReason
  if (finishReason) result.finishReason = finishReason
  if (reply?.usage) result.usage = reply.usage
  return result
}
