import { joinTextParts, type ModelReply } from '../content/messages.js'
import { currentContext } from '../context/manager.js'
import type { Engine } from '../engine/engine.js'
import { GuardedCall } from '../engine/guarded-call.js'
import { generateReply } from '../engine/model/call.js'
import { generateSchema } from '../engine/schemas.js'
import type { GenerateRequest, GenerateResult, Model } from '../engine/types.js'
import { copyJson } from '../util/json.js'
import { validate } from '../util/validate.js'
import { readReply, toResultMessage, writeBack } from './reply.js'
import { readCallerRequest, toCallOptions } from './request.js'

export async function generate(engine: Engine, request: GenerateRequest): Promise<GenerateResult> {
  const given = validate(generateSchema, request, 'generate')
  const model = getModel(engine, 'generate')
  const { prompt, toSend } = readCallerRequest(given.messages, given.params)
  const call = new GuardedCall(engine, 'generate', currentContext(), toCallOptions(request))
  return call.run(async () => {
    const reply = await call.ask(prompt, {}, () => {
      const { messages, params } = toSend()
      return generateReply(call.caller, model, messages, params)
    })
    if (reply) reply.message = copyJson(reply.message)
    if (reply) writeBack(await call.output(readReply(reply.message)))
    return endGeneration(call, reply)
  })
}

export function getModel({ model }: Engine, caller: string): Model {
  if (!model) throw new TypeError(`railtrace: ${caller} needs the model option of createRails`)
  return model
}

/** `reply` is the checked one, if the model was asked. */
export async function endGeneration(call: GuardedCall, reply: ModelReply | undefined) {
  const message = reply && toResultMessage(reply.message)
  const result = (await call.end(joinTextParts(message ?? {}))) as GenerateResult
  const isBlocked = result.status === 'blocked'
  result.message = isBlocked || !message ? { role: 'assistant', content: result.content } : message
  const finishReason = isBlocked ? 'content_filter' : reply?.finishReason
  if (finishReason) result.finishReason = finishReason
  if (reply?.usage) result.usage = reply.usage
  return result
}
