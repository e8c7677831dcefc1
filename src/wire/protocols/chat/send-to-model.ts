/** Makes an engine's `Model` answer a chat request, as a provider would. */
import { context } from '@opentelemetry/api'
import type { ContentPart, Message } from '../../../content/messages.js'
import {
  isText,
  isUnwanted,
  openStream,
  parseReply,
  StreamedReply,
} from '../../../engine/guarded-call.js'
import type { Model, ModelDelta } from '../../../engine/types.js'
import { type Json, toList } from '../../../util/json.js'
import { readSource } from '../../../util/read-source.js'
import { DONE, type ServerEvent } from '../../events.js'
import type { Answer, Send } from '../../exchange.js'
import { toChunk, toCompletion, toFinishReason, toLastDelta, writeUsage } from './model.js'
import { toHead } from './stream.js'

/** What a `Model` cannot hand back, so that it would go unchecked or be lost. */
export function findUnsupported(body: Json): string | undefined {
  const features = {
    'n above 1': (body.n ?? 1) > 1,
    logprobs: body.logprobs || body.top_logprobs,
    'functions (use tools)': body.functions,
    'audio output': body.audio || body.modalities?.includes('audio'),
    'a custom tool': toList(body.tools).some(({ type }) => type === 'custom'),
  }
  return Object.entries(features).find(([, asked]) => asked)?.[0]
}

/**
 * The replies have `id` in their own, and the name that the request has as its `model`. With
 * `joinsWords`, for text that rails hold back anyway, the deltas of one word share a chunk.
 */
export function sendToModel(model: Model, id: string, joinsWords: boolean): Send {
  return async (body, { signal }): Promise<Answer> => {
    const { messages, model: _, stream, ...params } = body
    const head = toHead(id, body)
    if (!stream) {
      const reply = parseReply(await model.generate({ messages, params, signal }))
      const completion = toCompletion(head, { ...reply, message: toSendable(reply.message) })
      return {
        status: 200,
        text: JSON.stringify(completion),
        facts: { id: reply.id, model: reply.model },
      }
    }
    const source = readSource(
      openStream(model, { messages, params, signal }),
      context.active(),
      signal,
    )
    const deltas = source[Symbol.asyncIterator]()
    // The status waits for this, so that a provider which refuses keeps its own.
    const first = await deltas.next()
    const wantsUsage = body.stream_options?.include_usage === true
    return {
      status: 200,
      events: toEvents(head, first, deltas, { wantsUsage, joinsWords }),
      facts: { id: first.value?.id, model: first.value?.model },
    }
  }
}

/** Text leaves as it comes. Reasoning is wanted only beside a tool call, so the rest waits for the end. */
async function* toEvents(
  head: object,
  first: IteratorResult<string | ModelDelta>,
  deltas: AsyncIterator<string | ModelDelta>,
  { wantsUsage, joinsWords }: { wantsUsage: boolean; joinsWords: boolean },
): AsyncGenerator<ServerEvent[]> {
  yield [{ raw: ': keep-alive\n\n' }]
  const gathered = new StreamedReply()
  let role: object | undefined = { role: 'assistant' }
  function toEvent(raw: Json, delta?: object, finishReason?: string): ServerEvent {
    const hasChoice = delta || raw?.choices?.length
    const chunk = toChunk(head, raw, hasChoice ? { ...role, ...delta } : undefined, finishReason)
    if (hasChoice) role = undefined
    // A copy, since rails edit it.
    return { data: JSON.parse(JSON.stringify(chunk)) }
  }
  /** The provider's chunks from the one with the finish reason on. */
  const last: Json[] = []
  let word: { raw: Json; content: string } | undefined
  const envelope = (raw: Json) => JSON.stringify(toChunk(head, raw, {}))
  function takeWord(): ServerEvent[] {
    const events = word ? [toEvent(word.raw, { content: word.content })] : []
    word = undefined
    return events
  }
  for (let step = first; !step.done; step = await deltas.next()) {
    const content = gathered.add(step.value)
    const { raw, finishReason } = step.value as ModelDelta & { raw?: Json }
    const waits = raw && (finishReason || last.length > 0 || (raw.usage && !raw.choices?.length))
    if (waits) last.push(raw)
    const own = waits ? undefined : raw
    if (
      word &&
      /^\S/.test(content) &&
      word.content.length < 32 &&
      envelope(own) === envelope(word.raw)
    ) {
      word.content += content
    } else if (content || own) {
      const events = takeWord()
      if (content && joinsWords) word = { raw: own, content }
      else events.push(toEvent(own, content ? { content } : undefined))
      yield events
    }
  }
  const reply = gathered.end()
  yield takeWord()
  const rest = toLastDelta(toSendable(reply.message))
  const finish = last[0]?.choices?.length ? last.shift() : undefined
  const usage = !last.some((raw) => raw.usage) && !finish?.usage && writeUsage(reply.usage)
  const after = [...last, ...(usage ? [{ usage }] : [])].map((raw) => ({
    ...toEvent(raw),
    // The model was asked for its usage, for the span. The client gets it only if it asked too.
    ...(raw.usage && !raw.choices?.length && !wantsUsage && { raw: '' }),
  }))
  yield [
    ...(Object.keys(rest).length > 0 ? [toEvent(undefined, rest)] : []),
    toEvent(finish, {}, toFinishReason(reply)),
    ...after,
    DONE,
  ]
}

/** `message` without the reasoning that no provider wants back. Content that is then all text is a string. */
function toSendable(message: Message): Message {
  const fields = Object.entries(message).filter(([field]) => !isUnwanted(field, message))
  const sendable = Object.fromEntries(fields) as unknown as Message
  if (!Array.isArray(message.content)) return sendable
  const blocks = (message.content as ContentPart[]).filter(({ type }) => !isUnwanted(type, message))
  return {
    ...sendable,
    content: blocks.every(isText) ? blocks.map(({ text }) => text).join('') : blocks,
  }
}
