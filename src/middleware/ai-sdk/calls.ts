/** One step of the AI SDK as one guarded call. */
import { bindStream } from '../../context/bind-stream.js'
import { currentContext } from '../../context/manager.js'
import { adoptThread } from '../../context/scope.js'
import type { Engine } from '../../engine/engine.js'
import { RailsBlockedError } from '../../engine/errors.js'
import { GuardedCall } from '../../engine/guarded-call.js'
import { toReadable } from '../../util/readable.js'
import { brokenOff, ENDED_IN_ERROR } from '../../verdict/fault.js'
import { readsReply } from '../options.js'
import { stampAsked, takeAnswers } from './approval.js'
import { readParams } from './prompt.js'
import { askProvider } from './provider.js'
import {
  checkGenerated,
  describeBlock,
  findConversation,
  isBrokenOff,
  listHeld,
  withoutRaw,
} from './reply.js'
import { StreamedParts } from './stream.js'
import type { Generated, LanguageModel, Params, Streamed, StreamPart } from './types.js'

interface Step {
  readonly engine: Engine
  readonly throws: boolean
  /** Whether the SDK's approval puts a rail's question. */
  readonly defersQuestions: boolean
  /** Called directly, since the SDK's `doGenerate` and `doStream` would send the prompt unmasked. */
  readonly model: LanguageModel
  readonly params: Params
}

/** Opens the call. `ask` runs the input side and then, unless a rail blocks, the model. */
function begin({ engine, params, model, defersQuestions }: Step, operation: 'generate' | 'stream') {
  // Taken out, because a gateway passes every provider's options on.
  const { railtrace, ...providerOptions } = params.providerOptions ?? {}
  const parent = adoptThread(currentContext(), railtrace?.conversationId)
  const options = {
    isInner: true,
    defersQuestions,
    model: model.modelId,
    signal: params.abortSignal,
    context: railtrace?.context,
  }
  const call = new GuardedCall(engine, operation, parent, options)

  async function ask<T extends Generated | Streamed>(
    send: (params: Params) => PromiseLike<T>,
  ): Promise<T | undefined> {
    const { prompt, toSend } = readParams({
      ...params,
      prompt: takeAnswers(params.prompt, parent, call),
      ...(railtrace && { providerOptions }),
    })
    if ((await call.input(prompt)).block) return undefined
    const abortSignal = operation === 'stream' ? call.caller.signal : params.abortSignal
    return call.callModel(() =>
      askProvider(model.provider, () => send({ ...toSend(), abortSignal })),
    )
  }
  return { call, ask }
}

/** The refusal is no JSON, so for a structured output it would end in a parse error. */
function throwsOnBlock({ throws, params }: Step): boolean {
  return throws || params.responseFormat?.type === 'json'
}

export async function guardGenerateStep(step: Step): Promise<Generated> {
  const { call, ask } = begin(step, 'generate')
  return call.run(async () => {
    const raw = await ask((params) => step.model.doGenerate(params))
    for (const part of raw ? [raw, ...raw.content] : []) call.turns?.keep(listHeld(part))
    if (raw) call.turns?.keep([], findConversation(step.params))
    const reply = raw && readsReply(call) ? await checkGenerated(call, raw) : raw
    if (raw && isBrokenOff(raw) && !call.isBlocked) call.fail(brokenOff(ENDED_IN_ERROR))
    const result = await call.end()
    if (reply && result.status !== 'blocked')
      return call.questions.length > 0
        ? { ...reply, content: reply.content.map((part) => stampAsked(call, part)) }
        : reply
    if (throwsOnBlock(step)) throw new RailsBlockedError(result)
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
  step: Step,
  call: GuardedCall,
  source: AsyncIterable<StreamPart> | undefined,
): AsyncGenerator<StreamPart, undefined> {
  const streamed = new StreamedParts(call)
  if (source) yield* streamed.guard(source)
  if (streamed.usage) call.turns?.keep([], findConversation(step.params))
  const result = await call.end()
  // Send these only after the request has ended. A tool that calls a model would otherwise wait for this request's
  // slot.
  if (result.status !== 'blocked')
    return void (yield* streamed.last.map((part) => stampAsked(call, part)))

  if (throwsOnBlock(step)) yield { type: 'error', error: new RailsBlockedError(result) }
  else {
    const id = `refusal-${result.requestId}`
    yield { type: 'text-start', id }
    yield { type: 'text-delta', id, delta: (streamed.hasSentText ? '\n\n' : '') + result.content }
    yield { type: 'text-end', id }
  }
  yield { type: 'finish', ...describeBlock(result, step.model, streamed.usage, streamed.calls) }
}
