import { bindStream } from '../../context/bind-stream.js'
import { currentContext } from '../../context/manager.js'
import { onAbort } from '../../util/abort.js'
import { validate } from '../../util/validate.js'
import { type CallOptions, GuardedCall, HOOKS } from '../guarded-call.js'
import { streamReply } from '../model/call.js'
import { StreamedReply } from '../model/deltas.js'
import { fromParts, type ReplyPart } from '../model/reply.js'
import type { Engine } from '../options.js'
import { listToolCalls } from '../parts.js'
import { streamSchema } from '../schemas.js'
import { DONE } from '../streaming/lifetime.js'
import { openSource } from '../streaming/source.js'
import type { RailsStream, StreamEvent, StreamRequest } from '../types.js'
import { askModel, getModel, toGenerateResult } from './generate.js'

/** Nothing starts before the first read, so a stream that is never read holds no slot or span. */
export function stream(engine: Engine, request: StreamRequest & CallOptions): RailsStream {
  const { messages, params, source, signal } = validate(streamSchema, request, 'stream')
  if (!source) getModel(engine, 'stream')
  const parent = currentContext()

  // The caller's source is under way already, so it has to be closed even if it is never read.
  let unread = source
  function closeUnread() {
    if (unread) openSource(unread).close()
    unread = undefined
  }
  const stopListening = onAbort(source && signal, closeUnread)

  async function openReply(call: GuardedCall): Promise<StreamedReply | undefined> {
    if (!source) {
      return askModel(call, { model: getModel(engine, 'stream'), messages, params }, streamReply)
    }
    await call.check(messages, []).catch((error) => {
      closeUnread()
      throw error
    })
    unread = undefined
    return new StreamedReply(call.readModel(source))
  }

  async function* events(call: GuardedCall): AsyncGenerator<StreamEvent, StreamEvent> {
    const reply = await openReply(call)
    const parts: ReplyPart[] = []
    let text: ReplyPart & { type: 'text' } = { type: 'text', text: '' }
    for await (const part of reply
      ? call.outputStream(reply.parts(request[HOOKS]?.onModelAnswer))
      : []) {
      if (part.type !== 'text') parts.push(part)
      else {
        const refusal = reply?.isRefusal
        text = {
          type: 'text',
          text: text.text + part.text,
          source: refusal ? { field: 'refusal' } : undefined,
        }
        yield { type: 'text', text: part.text, ...(refusal && { refusal }) }
      }
    }
    const toolCalls = listToolCalls(parts)
    if (toolCalls.length > 0) yield { type: 'tool_calls', toolCalls }
    return {
      type: 'done',
      result: toGenerateResult(call, fromParts([...parts, text]), reply?.facts),
    }
  }

  let running: Pick<RailsStream, 'next' | 'return'> | undefined
  let left = false
  const iterator: RailsStream = {
    [Symbol.asyncIterator]: () => iterator,
    async next() {
      if (left) return DONE
      if (!running) {
        stopListening()
        const call = new GuardedCall(engine, 'stream', parent, request)
        onAbort(call.signal, closeUnread)
        running = call.runStream(events(call))
      }
      return running.next()
    },
    async return() {
      left = true
      stopListening()
      closeUnread()
      return running?.return() ?? DONE
    },
  }
  return bindStream(iterator)
}
