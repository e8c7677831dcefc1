import { bindStream } from '../../context/bind-stream.js'
import { currentContext } from '../../context/manager.js'
import { enter } from '../../context/scope.js'
import { validate } from '../../util/validate.js'
import type { Message } from '../../verdict/messages.js'
import { Cancellation } from '../cancellation.js'
import { Exchange } from '../exchange.js'
import { generateResult, mainCall, modelOf } from './generate.js'
import { inputLeg, toolCallLeg } from '../legs.js'
import { assistantMessage } from '../model-call.js'
import type { Engine } from '../options.js'
import { openSource, ReplyStream, streamModel } from '../reply-stream.js'
import { streamSchema } from '../schemas.js'
import { DONE, supervise } from '../streaming/lifetime.js'
import { TextGuard } from '../streaming/windows.js'
import type { RailsStream, StreamEvent, StreamRequest } from '../types.js'

/** Nothing starts before the first read, so a stream that is never read holds no slot or span. */
export function stream(engine: Engine, request: StreamRequest): RailsStream {
  const { messages, params, source, signal } = validate(streamSchema, request, 'stream')
  if (!source) modelOf(engine, 'stream')
  const parent = currentContext()
  const upstream = new Cancellation()
  // The caller's source is under way already, so it has to be closed even if it is never read.
  const closeUnread = upstream.onCancel(() => source && openSource(source).close())
  const unfollow = source && signal && upstream.follow(Cancellation.of(signal))

  async function openReply(exchange: Exchange): Promise<ReplyStream | undefined> {
    await exchange.admit()
    exchange.cancellation.throwIfCancelled()
    if (source) {
      closeUnread()
      const context = enter(exchange.span.context, 'model')
      return new ReplyStream(openSource(source), { context, cancellation: upstream })
    }
    const model = modelOf(engine, 'stream')
    return inputLeg(exchange, messages, async (cancellation) =>
      streamModel(mainCall(exchange, model, messages, params, cancellation), upstream),
    )
  }

  function start() {
    unfollow?.()
    const exchange = new Exchange(engine, 'stream', parent, request)
    upstream.follow(exchange.cancellation)
    return supervise(
      exchange,
      events(exchange, messages, () => openReply(exchange), upstream),
    )
  }

  let running: ReturnType<typeof start> | undefined
  let left = false
  const iterator: RailsStream = {
    [Symbol.asyncIterator]: () => iterator,
    async next() {
      if (left) return DONE
      running ??= start()
      return running.next()
    },
    async return() {
      left = true
      unfollow?.()
      const closed = running?.return()
      upstream.cancel()
      return closed ?? DONE
    },
  }
  return bindStream(iterator)
}

async function* events(
  exchange: Exchange,
  messages: Message[],
  openReply: () => Promise<ReplyStream | undefined>,
  upstream: Cancellation,
): AsyncGenerator<StreamEvent, StreamEvent | undefined> {
  let reply: ReplyStream | undefined
  let guard: TextGuard
  try {
    reply = await openReply()
    guard = new TextGuard(exchange, messages)
    while (reply && !exchange.blocked) {
      const piece = await reply.read()
      if (piece === undefined) break
      for await (const text of guard.push(piece)) yield { type: 'text', text }
    }
  } catch (error) {
    upstream.cancel()
    throw error
  }
  if (!reply || exchange.blocked) {
    upstream.cancel()
    return { type: 'done', result: generateResult(exchange, messages, reply?.reply) }
  }

  const whole = reply.reply
  const asked = assistantMessage(guard.released, whole.message.tool_calls)
  const { tool_calls: toolCalls } = await toolCallLeg(exchange, messages, asked)
  const text = await guard.flush()
  if (text) yield { type: 'text', text }
  if (toolCalls && !exchange.blocked) yield { type: 'tool_calls', toolCalls }
  whole.message = assistantMessage(guard.released, toolCalls)
  return { type: 'done', result: generateResult(exchange, messages, whole) }
}
