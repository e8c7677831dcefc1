import { context } from '@opentelemetry/api'
import { findEdits, OffsetMap } from '../content/edits.js'
import type { Message, ModelReply } from '../content/messages.js'
import { bindStream } from '../context/bind-stream.js'
import { currentContext } from '../context/manager.js'
import type { Engine } from '../engine/engine.js'
import { GuardedCall } from '../engine/guarded-call.js'
import { beginCall, openStream } from '../engine/model/call.js'
import { StreamedReply } from '../engine/model/streamed-reply.js'
import { joinText } from '../engine/parts.js'
import { streamSchema } from '../engine/schemas.js'
import type { ModelRequest, RailsStream, StreamEvent, StreamRequest } from '../engine/types.js'
import type { ChatEnding } from '../telemetry/chat-span.js'
import { onAbort } from '../util/abort.js'
import { toList } from '../util/json.js'
import { openSource, readSource } from '../util/read-source.js'
import { NO_MORE } from '../util/stream-lifetime.js'
import { validate } from '../util/validate.js'
import type { Piece } from '../wire/protocol.js'
import { endGeneration, getModel } from './generate.js'
import { readReply } from './reply.js'
import { readCallerRequest, toCallOptions } from './request.js'

/** A reply that has begun. `end` closes the span of the model call, if railtrace made it. */
interface Opened {
  readonly deltas: AsyncIterable<unknown>
  end?(ending: ChatEnding): void
}

/** Nothing starts before the first read, so a stream that is never read holds no slot or span. */
export function stream(engine: Engine, request: StreamRequest): RailsStream {
  const { messages, params, source, signal } = validate(streamSchema, request, 'stream')
  const { prompt, toSend } = readCallerRequest(messages, params)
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
    if (!source) return call.ask(prompt, {}, () => askModel(call, toSend()))
    await call.begin(prompt)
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
        const call = new GuardedCall(engine, 'stream', parent, toCallOptions(request))
        onAbort(call.caller.signal, closeUnread)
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

async function askModel(call: GuardedCall, sent: Omit<ModelRequest, 'signal'>): Promise<Opened> {
  const { signal } = call.caller
  const model = getModel(call.engine, 'stream')
  const { inModel, end } = beginCall(call.caller, model, sent.messages, 'stream')
  onAbort(signal, (error) => end({ error, cancelled: true }))
  try {
    const deltas = context.with(inModel, openStream, undefined, model, {
      ...sent,
      signal,
    })
    return { deltas: readSource(deltas, inModel, signal), end }
  } catch (error) {
    end({ error, cancelled: false })
    throw error
  }
}

/** What the model has written so far, and its whole reply once it has finished. */
interface Heard {
  written: string
  reply?: ModelReply
}

async function* readDeltas({ deltas, end }: Opened, heard: Heard): AsyncGenerator<Piece[]> {
  const gathered = new StreamedReply()
  let halfPair = ''
  try {
    for await (const delta of deltas) {
      const all = halfPair + gathered.add(delta)
      halfPair = /[\ud800-\udbff]/.test(all.slice(-1)) ? all.slice(-1) : ''
      const text = all.slice(0, all.length - halfPair.length)
      heard.written += text
      if (text) yield [{ type: 'text', text, divisible: 'always' }]
    }
    heard.reply = gathered.end()
  } catch (error) {
    end?.({ error, cancelled: false })
    throw error
  }
  const { reply } = heard
  heard.written += halfPair
  end?.({ reply: { ...reply, message: { ...reply.message, content: heard.written } } })
  yield [{ type: 'text', text: halfPair }, ...readReply(reply.message)]
}

async function* streamReply(
  call: GuardedCall,
  open: (call: GuardedCall) => Promise<Opened | undefined>,
): AsyncGenerator<StreamEvent, StreamEvent> {
  const opened = await open(call)
  const heard: Heard = { written: '' }
  let text = ''
  for await (const { parts, modified } of opened
    ? call.outputStream(readDeltas(opened, heard))
    : []) {
    for (const part of parts) part.source?.(part, modified)
    // Only a refusal comes as text in the rest of the message.
    const said = joinText(parts.filter(({ source }) => !source))
    const refused = heard.written ? '' : joinText(parts.filter(({ source }) => source))
    text += said
    if (said) yield { type: 'text', text: said }
    if (refused) yield { type: 'text', text: refused, refusal: true }
  }
  const { written, reply } = heard
  if (reply) {
    const message: Message & { annotations?: unknown } = reply.message
    message.content = [...toList(message.content), { type: 'text', text }]
    message.annotations &&= new OffsetMap(findEdits(written, text)).move(message.annotations)
  }
  const result = await endGeneration(call, reply)
  const toolCalls = result.message.tool_calls
  if (toolCalls?.length) yield { type: 'tool_calls', toolCalls }
  return { type: 'done', result }
}
