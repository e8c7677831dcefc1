import { context } from '@opentelemetry/api'
import type { ModelReply } from '../../content/model-reply.js'
import { readPrediction, withPrediction } from '../../content/prediction.js'
import { bindStream } from '../../context/bind-stream.js'
import { currentContext } from '../../context/manager.js'
import type { ChatEnding } from '../../telemetry/chat-span.js'
import { onAbort } from '../../util/abort.js'
import { openSource, readSource } from '../../util/read-source.js'
import { NO_MORE } from '../../util/stream-lifetime.js'
import { validate } from '../../util/validate.js'
import type { Engine } from '../engine.js'
import { type CheckedInput, GuardedCall } from '../guarded-call.js'
import { beginCall, openStream } from '../model/call.js'
import { StreamedReply } from '../model/deltas.js'
import { fromParts, type ReplyPart, toParts } from '../model/reply.js'
import { joinText, listToolCalls } from '../parts.js'
import { streamSchema } from '../schemas.js'
import type { RailsStream, StreamEvent, StreamRequest } from '../types.js'
import { endGeneration, getModel } from './generate.js'

/** A reply that has begun. `end` closes the span of the model call, if railtrace made it. */
interface Opened {
  readonly deltas: AsyncIterable<unknown>
  end?(ending: ChatEnding): void
}

/** Nothing starts before the first read, so a stream that is never read holds no slot or span. */
export function stream(engine: Engine, request: StreamRequest): RailsStream {
  const { messages, params = {}, source, signal } = validate(streamSchema, request, 'stream')
  if (!source) getModel(engine, 'stream')
  const parent = currentContext()

  // The caller's source is under way already, so it has to be closed even if it is never read.
  let unread = source
  function closeUnread() {
    if (unread) openSource(unread).close()
    unread = undefined
  }
  const stopListening = onAbort(source && signal, closeUnread)

  async function open(call: GuardedCall): Promise<Opened | undefined> {
    if (!source)
      return call.ask(messages, { texts: readPrediction(params) }, (checked) =>
        askModel(call, checked, params),
      )
    await call.check(messages, [])
    unread = undefined
    return { deltas: call.readModel(source) }
  }

  let running: Pick<RailsStream, 'next' | 'return'> | undefined
  let left = false
  const iterator: RailsStream = {
    [Symbol.asyncIterator]: () => iterator,
    async next() {
      if (left) return NO_MORE
      if (!running) {
        stopListening()
        const call = new GuardedCall(engine, 'stream', parent, request)
        onAbort(call.caller.stop, closeUnread)
        running = call.runStream(streamReply(call, open))
      }
      return running.next()
    },
    async return() {
      left = true
      stopListening()
      closeUnread()
      return running?.return() ?? NO_MORE
    },
  }
  return bindStream(iterator)
}

async function askModel(
  call: GuardedCall,
  { messages, texts }: CheckedInput,
  params: NonNullable<StreamRequest['params']>,
): Promise<Opened> {
  const { stop } = call.caller
  const model = getModel(call.engine, 'stream')
  const { inModel, end } = beginCall(call.caller, model, messages, 'stream')
  onAbort(stop, (error) => end({ error, cancelled: true }))
  const request = { messages, params: withPrediction(params, texts), signal: stop.signal }
  try {
    const deltas = context.with(inModel, openStream, undefined, model, request)
    return { deltas: readSource(deltas, inModel, stop), end }
  } catch (error) {
    end({ error, cancelled: false })
    throw error
  }
}

async function* streamReply(
  call: GuardedCall,
  open: (call: GuardedCall) => Promise<Opened | undefined>,
): AsyncGenerator<StreamEvent, StreamEvent> {
  const opened = await open(call)
  let reply: ModelReply | undefined
  let written = ''

  async function* read({ deltas, end }: Opened): AsyncGenerator<ReplyPart[]> {
    const gathered = new StreamedReply()
    let halfPair = ''
    try {
      for await (const delta of deltas) {
        const all = halfPair + gathered.add(delta)
        halfPair = /[\ud800-\udbff]/.test(all.slice(-1)) ? all.slice(-1) : ''
        const text = all.slice(0, all.length - halfPair.length)
        written += text
        if (text) yield [{ type: 'text', text, divisible: 'always' }]
      }
      reply = gathered.end()
    } catch (error) {
      end?.({ error, cancelled: false })
      throw error
    }
    written += halfPair
    end?.({ reply: { ...reply, message: { ...reply.message, content: written } } })
    yield [{ type: 'text', text: halfPair }, ...toParts(reply.message, written !== '')]
  }

  const rest: ReplyPart[] = []
  let text = ''
  for await (const { parts, block } of opened ? call.outputStream(read(opened)) : []) {
    const piece = joinText(parts)
    const refusal = parts.find((part) => part.type === 'text' && part.source)
    rest.push(...parts.filter((part) => part.type !== 'text' && !block))
    if (refusal) rest.push({ ...refusal, type: 'text', text: '' })
    text += piece
    if (piece) yield { type: 'text', text: piece, ...(refusal && { refusal: true }) }
  }
  const toolCalls = listToolCalls(rest)
  const result = await endGeneration(
    call,
    fromParts([{ type: 'text', text }, ...rest], written),
    reply,
  )
  if (toolCalls.length > 0 && result.status !== 'blocked') yield { type: 'tool_calls', toolCalls }
  return { type: 'done', result }
}
