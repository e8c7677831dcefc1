/** One step of the AI SDK as one guarded call. */
import { bindStream } from '../../context/bind-stream.js'
import { currentContext } from '../../context/manager.js'
import { adoptThread } from '../../context/scope.js'
import { RailsBlockedError } from '../../engine/errors.js'
import type { Engine, GuardedCall } from '../../engine/guarded-call.js'
import { toReadable } from '../../util/readable.js'
import { callInward, openCall, readsReplies } from '../options.js'
import { readSdkPrompt } from './prompt.js'
import { askProvider } from './provider.js'
import { checkGenerated, describeBlock, withoutRaw } from './reply.js'
import { StreamedParts } from './stream.js'
import type { Generated, LanguageModel, Params, Streamed, StreamPart } from './types.js'

interface Step {
  readonly engine: Engine
  readonly throws: boolean
  /** Called directly, since the SDK's `doGenerate` and `doStream` would send the prompt unmasked. */
  readonly model: LanguageModel
  readonly params: Params
}

/** Opens the call. `ask` runs the input side and then, unless a rail blocks, the model. */
function begin({ engine, params, model }: Step, operation: 'generate' | 'stream') {
  // Taken out, because a gateway passes every provider's options on.
  const { railtrace, ...providerOptions } = params.providerOptions ?? {}
  const parent = adoptThread(currentContext(), railtrace?.conversationId)
  const options = {
    request: params,
    model: model.modelId,
    signal: params.abortSignal,
    context: railtrace?.context,
  }
  const call = openCall(engine, operation, parent, options)

  async function ask<T extends Generated | Streamed>(
    send: (params: Params) => PromiseLike<T>,
  ): Promise<T | undefined> {
    const { messages, rewrite } = readSdkPrompt(params.prompt)
    const input = await call.input(messages, {
      hasHiddenHistory: Object.values(providerOptions).some(
        (own) => own?.previousResponseId || own?.conversation,
      ),
    })
    if (input.block) return undefined
    const checked = {
      ...params,
      ...(railtrace && { providerOptions }),
      prompt: rewrite(
        new Map(input.positions.map((position, index) => [position, input.messages[index]])),
      ),
      abortSignal: operation === 'stream' ? call.caller.stop.signal : params.abortSignal,
    }
    return callInward(call, checked, (inward) => askProvider(model.provider, () => send(inward)))
  }
  return { call, ask }
}

export async function guardGenerateStep(step: Step): Promise<Generated> {
  const { call, ask } = begin(step, 'generate')
  return call.run(async () => {
    const raw = await ask((params) => step.model.doGenerate(params))
    const reply = raw && readsReplies(step.engine) ? await checkGenerated(call, raw) : raw
    const result = await call.end()
    if (reply && result.status !== 'blocked') return reply
    if (step.throws) throw new RailsBlockedError(result)
    return {
      ...(raw ? withoutRaw(raw) : { warnings: [] }),
      ...describeBlock(result, step.model, raw?.usage, raw?.content ?? []),
      content: [{ type: 'text', text: result.content }],
    }
  })
}

export async function guardStreamStep(step: Step): Promise<Streamed> {
  const { call, ask } = begin(step, 'stream')
  const reply = await ask((params) => step.model.doStream(params)).catch((error) => {
    call.fail(error)
    throw error
  })
  const parts = call.runStream(guardParts(step, call, reply && call.readModel(reply.stream)))
  return { ...reply, stream: bindStream(toReadable(parts)) }
}

async function* guardParts(
  { throws, model }: Step,
  call: GuardedCall,
  source: AsyncIterable<StreamPart> | undefined,
): AsyncGenerator<StreamPart, undefined> {
  const streamed = new StreamedParts(call)
  if (source) yield* streamed.guard(source)
  const result = await call.end()
  // Only now: a tool that calls a model would otherwise wait for this slot.
  if (result.status !== 'blocked') return void (yield* streamed.last)

  if (throws) yield { type: 'error', error: new RailsBlockedError(result) }
  else {
    const id = `refusal-${result.requestId}`
    yield { type: 'text-start', id }
    yield { type: 'text-delta', id, delta: (streamed.hasSentText ? '\n\n' : '') + result.content }
    yield { type: 'text-end', id }
  }
  yield { type: 'finish', ...describeBlock(result, model, streamed.usage, streamed.calls) }
}
