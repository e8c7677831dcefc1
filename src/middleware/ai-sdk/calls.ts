/** One step of the AI SDK as one exchange. */
import { bindStream } from '../../context/bind-stream.js'
import { Cancellation } from '../../engine/cancellation.js'
import type { Exchange } from '../../engine/exchange.js'
import { inputLeg } from '../../engine/legs.js'
import type { Engine } from '../../engine/options.js'
import { openSource, type Source } from '../../engine/reply-stream.js'
import { supervise } from '../../engine/streaming/lifetime.js'
import type { Message } from '../../verdict/messages.js'
import { blockedError, callInward, checksReplies, openCall } from '../options.js'
import { readPrompt } from './prompt.js'
import { checkReply, FILTERED, NO_USAGE, withoutRaw } from './reply.js'
import { PartGuard } from './stream.js'
import type { Generated, Params, Streamed, StreamPart } from './types.js'

interface Step {
  readonly engine: Engine
  readonly throws: boolean
  readonly params: Params
}

/** Opens the exchange. `ask` runs the input leg and then, unless that blocks, the model. */
function begin({ engine, params }: Step, operation: 'generate' | 'stream') {
  // Taken out, because a gateway passes every provider's options on.
  const { railtrace, ...providerOptions } = params.providerOptions ?? {}
  const { messages, rewritten } = readPrompt(params.prompt)
  const exchange = openCall(engine, operation, {
    request: params,
    thread: railtrace?.conversationId,
    signal: params.abortSignal,
  })
  const ask = <T>(call: (params: Params) => PromiseLike<T>, abortSignal = params.abortSignal) =>
    inputLeg(exchange, messages, (cancellation) => {
      const checked = {
        ...params,
        ...(railtrace && { providerOptions }),
        prompt: rewritten(),
        abortSignal,
      }
      return cancellation.race(callInward(exchange, checked, call))
    })
  return { exchange, messages, ask }
}

export async function guardGenerate(
  step: Step,
  call: (params: Params) => PromiseLike<Generated>,
): Promise<Generated> {
  const { exchange, messages, ask } = begin(step, 'generate')
  const reply = await exchange.run(async () => {
    const raw = await ask(call)
    return raw && checkReply(exchange, messages, raw)
  })
  if (reply && !exchange.blocked) return reply
  if (step.throws) throw blockedError(exchange)
  return {
    ...(reply ? withoutRaw(reply) : { usage: NO_USAGE, warnings: [] }),
    content: [{ type: 'text', text: exchange.refusal }],
    finishReason: FILTERED,
  }
}

export async function guardStream(
  step: Step,
  call: (params: Params) => PromiseLike<Streamed>,
): Promise<Streamed> {
  const { exchange, messages, ask } = begin(step, 'stream')
  const upstream = new Cancellation()
  upstream.follow(exchange.cancellation)
  let reply: Streamed | undefined
  try {
    await exchange.admit()
    reply = await ask(call, upstream.signal)
  } catch (error) {
    exchange.fail(error)
    throw error
  }
  const source = reply && openSource(reply.stream)
  if (source) upstream.onCancel(source.close)
  const parts = supervise(exchange, guardParts(step, exchange, messages, source, upstream))
  return { ...reply, stream: bindStream(readableOf(parts)) }
}

async function* guardParts(
  { engine, throws }: Step,
  exchange: Exchange,
  prompt: readonly Message[],
  source: Source<StreamPart> | undefined,
  upstream: Cancellation,
): AsyncGenerator<StreamPart, undefined> {
  const guard = new PartGuard(exchange, prompt)
  while (source && !exchange.blocked) {
    const { done, value: part } = await upstream.race(source.next())
    if (done || !part) break
    if (part.type === 'error') exchange.fail(part.error)
    if (!checksReplies(engine)) yield part
    else if (part.type !== 'error') yield* guard.push(part)
    else {
      // What is held may end in half a match, so it does not leave.
      upstream.cancel()
      yield part
      return
    }
  }
  if (exchange.blocked) upstream.cancel()
  const rest: StreamPart[] = []
  for await (const part of guard.flush()) rest.push(part)
  // Before `finish` leaves: a tool that calls a model would otherwise wait for this slot.
  exchange.finish()
  yield* rest
  if (!exchange.blocked) return

  if (throws) yield { type: 'error', error: blockedError(exchange) }
  else {
    const id = `refusal-${exchange.span.requestId}`
    yield { type: 'text-start', id }
    yield { type: 'text-delta', id, delta: (guard.hasSentText ? '\n\n' : '') + exchange.refusal }
    yield { type: 'text-end', id }
  }
  yield { type: 'finish', finishReason: FILTERED, usage: guard.finish?.usage ?? NO_USAGE }
}

function readableOf<T>(items: AsyncIterator<T, undefined>): ReadableStream<T> {
  return new ReadableStream<T>(
    {
      async pull(controller) {
        const { done, value } = await items.next()
        if (done) controller.close()
        else controller.enqueue(value)
      },
      cancel: async () => void (await items.return?.()),
    },
    { highWaterMark: 0 },
  )
}
