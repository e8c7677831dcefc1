/** One step of the AI SDK as one guarded call. */
import { bindStream } from '../../context/bind-stream.js'
import { currentContext } from '../../context/manager.js'
import { adoptThread } from '../../context/scope.js'
import type { Engine, GuardedCall } from '../../engine/guarded-call.js'
import { toReadable } from '../../util/readable.js'
import { callInward, checksReplies, openCall, toBlockedError } from '../options.js'
import { readPrompt } from './prompt.js'
import { askProvider } from './provider.js'
import { checkReply, describeBlock, withoutRaw } from './reply.js'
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
  const options = { request: params, signal: params.abortSignal, context: railtrace?.context }
  const call = openCall(engine, operation, parent, options)

  async function ask<T extends Generated | Streamed>(
    send: (params: Params) => PromiseLike<T>,
  ): Promise<T | undefined> {
    const { messages, rewrite } = readPrompt(params.prompt)
    const positions = await call.input(messages)
    if (call.block) return undefined
    const checked = {
      ...params,
      ...(railtrace && { providerOptions }),
      prompt: rewrite(
        new Map(positions.map((position, index) => [position, call.messages[index]])),
      ),
      abortSignal: operation === 'stream' ? call.signal : params.abortSignal,
    }
    return callInward(call, checked, (inward) => askProvider(model.provider, () => send(inward)))
  }
  return { call, ask }
}

export async function guardGenerate(step: Step): Promise<Generated> {
  const { call, ask } = begin(step, 'generate')
  const reply = await call.run(async () => {
    const raw = await ask((params) => step.model.doGenerate(params))
    return raw && checksReplies(step.engine) ? checkReply(call, raw) : raw
  })
  if (reply && !call.block) return reply
  if (step.throws) throw toBlockedError(call)
  return {
    ...(reply ? withoutRaw(reply) : { warnings: [] }),
    ...describeBlock(call, step.model, reply?.usage),
    content: [{ type: 'text', text: call.refusal }],
  }
}

export async function guardStream(step: Step): Promise<Streamed> {
  const { call, ask } = begin(step, 'stream')
  const reply = await ask((params) => step.model.doStream(params)).catch((error) => {
    call.end(error)
    throw error
  })
  const parts = call.runStream(guardParts(step, call, reply && call.readModel(reply.stream)))
  return { ...reply, stream: bindStream(toReadable(parts)) }
}

async function* guardParts(
  { engine, throws, model }: Step,
  call: GuardedCall,
  source: AsyncIterable<StreamPart> | undefined,
): AsyncGenerator<StreamPart, undefined> {
  if (source && !checksReplies(engine)) return yield* passOn(call, source)
  const streamed = new StreamedParts(call)
  if (source) yield* streamed.guard(source)
  call.end()
  if (!call.block) return

  if (throws) yield { type: 'error', error: toBlockedError(call) }
  else {
    const id = `refusal-${call.span.requestId}`
    yield { type: 'text-start', id }
    yield { type: 'text-delta', id, delta: (streamed.hasSentText ? '\n\n' : '') + call.refusal }
    yield { type: 'text-end', id }
  }
  yield { type: 'finish', ...describeBlock(call, model, streamed.finish?.usage) }
}

/** For a call with no rail on its reply. A provider may go on after an error part. */
async function* passOn(
  call: GuardedCall,
  source: AsyncIterable<StreamPart>,
): AsyncGenerator<StreamPart, undefined> {
  let failure: [] | [error: unknown] = []
  for await (const part of source) {
    if (part.type === 'error') failure = [part.error]
    // Before `finish` leaves: a tool that calls a model would otherwise wait for this slot.
    if (part.type === 'finish') call.end(...failure)
    yield part
    if (part.type === 'finish' && failure.length > 0) return
  }
  call.end(...failure)
}
