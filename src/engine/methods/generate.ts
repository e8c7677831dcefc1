import { currentContext } from '../../context/manager.js'
import { validate } from '../../util/validate.js'
import { type Message, textOf } from '../../verdict/messages.js'
import type { ModelReply } from '../../verdict/record.js'
import type { Cancellation } from '../cancellation.js'
import { Exchange } from '../exchange.js'
import { inputLeg, outputLeg } from '../legs.js'
import { assistantMessage, callModel, type ModelCall } from '../model-call.js'
import type { Engine } from '../options.js'
import { generateSchema } from '../schemas.js'
import type { GenerateRequest, GenerateResult, Model } from '../types.js'

export async function generate(engine: Engine, request: GenerateRequest): Promise<GenerateResult> {
  const { messages, params } = validate(generateSchema, request, 'generate')
  const model = modelOf(engine, 'generate')
  const exchange = new Exchange(engine, 'generate', currentContext(), request)
  // `exchange.run`, written out: under tracing, each layer of promises costs a tenth of a span.
  try {
    await exchange.admit()
    const reply = await inputLeg(exchange, messages, (cancellation) =>
      callModel(mainCall(exchange, model, messages, params, cancellation)),
    )
    if (reply) reply.message = await outputLeg(exchange, messages, reply.message)
    exchange.finish()
    return generateResult(exchange, messages, reply)
  } catch (error) {
    exchange.fail(error)
    throw error
  }
}

export function modelOf({ model }: Engine, caller: string): Model {
  if (!model) throw new TypeError(`railtrace: ${caller} needs the model option of createRails`)
  return model
}

export function mainCall(
  { span, records }: Exchange,
  model: Model,
  messages: readonly Message[],
  params: ModelCall['params'],
  cancellation: Cancellation,
): ModelCall {
  const onRecord: ModelCall['onRecord'] = records && ((record) => records.push(record))
  return { model, messages, params, parent: span.context, cancellation, onRecord }
}

/** `reply` is absent if the input was blocked. */
export function generateResult(
  exchange: Exchange,
  messages: Message[],
  reply: ModelReply | undefined,
) {
  const checked = exchange.blocked ? undefined : reply
  const result = exchange.result(messages, textOf(checked?.message ?? {})) as GenerateResult
  result.message = checked?.message ?? assistantMessage(result.content)
  const finishReason = checked ? checked.finishReason : 'content_filter'
  if (finishReason) result.finishReason = finishReason
  if (reply?.usage) result.usage = reply.usage
  return result
}
