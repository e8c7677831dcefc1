/** The text that rails see in a message, and how a rewrite goes back in. */
import { unreadable } from '../verdict/fault.js'
import type { ContentPart, Message } from './messages.js'
import { isBlank, listTexts, type MapText, mapProse } from './prose.js'
import { spreadRewrite } from './spread.js'
import { mapTextFile } from './text-files.js'

const MEDIA = /image|audio|video|file|document|media|text-plain|screenshot/i
/** These belong to other rails than those of the message that holds them. */
const TOOL_BLOCK = /^\s*(?:tool[_-](?:use|call|result)|function_call(?:_output)?)\s*$/i
/** Where other formats keep what OpenAI's has in `content` and `tool_calls`. Some servers read keys in any letter case. */
const FOREIGN_FIELD = /^(?:parts|text|output|function_call|audio|content)$/i
const LABEL_KEY = /^(?:title|context|file_?[nN]ame|name)$/

/**
 * All the text of a message, its parts joined by a newline.
 * @throws TypeError for a shape that rails cannot read.
 */
export function readMessage(message: Message): string {
  return readTexts(message).join('\n')
}

export function readTexts(message: Message): string[] {
  assertReadable(message)
  const { content } = message
  return typeof content === 'string' ? [content] : (content ?? []).flatMap(readPart)
}

/** A copy of an earlier reply in which `map` has replaced what it said, and nothing that a signature may cover. */
export function mapSaid(message: Message, map: MapText): Message {
  const { content, refusal } = message
  const mapText = (part: ContentPart) =>
    typeof part.text === 'string' && !/reasoning|thinking/.test(part.type)
      ? { ...part, text: map(part.text) }
      : part
  const said = typeof content === 'string' ? map(content) : content?.map(mapText)
  return { ...message, ...(said && { content: said }), ...(refusal && { refusal: map(refusal) }) }
}

/** `message` with `map` applied to every text that a rail could rewrite, or itself if that changes none. */
export function mapMessage(message: Message, map: MapText): Message {
  let hasChanged = false
  const noting: MapText = (text) => {
    const mapped = map(text)
    hasChanged ||= mapped !== text
    return mapped
  }
  const { role, content, tool_calls } = message
  const mapped =
    role === 'assistant' || !Array.isArray(content)
      ? mapSaid(message, noting)
      : { ...message, content: content.map((part) => mapPart(part, noting)) }
  const calls = tool_calls?.map((call) => {
    const json = noting(call.function.arguments)
    return json === call.function.arguments
      ? call
      : { ...call, function: { ...call.function, arguments: json } }
  })
  const whole = mapLabels(calls ? { ...mapped, tool_calls: calls } : mapped, noting)
  return hasChanged ? whole : message
}

/** A copy of `message` that reads as `text`. Other parts and fields stay, in their order. */
export function rewriteMessage<M extends Pick<Message, 'content'>>(message: M, text: string): M {
  const { content } = message
  if (!content || typeof content === 'string') return { ...message, content: text }
  const texts = content.map(readPart)
  if (texts.flat().length === 0)
    return { ...message, content: [{ type: 'text', text }, ...content] }
  const rewrites = spreadRewrite(texts.flat(), text, '\n')
  const parts: ContentPart[] = []
  let next = 0
  let merged = -1
  content.forEach((part, index) => {
    const old = texts[index] as string[]
    const own = rewrites.slice(next, (next += old.length))
    if (own.every((rewrite, at) => rewrite === old[at])) parts.push(part)
    else if (own[0] === '' && part.type === 'text' && merged >= 0) {
      // Its text is now in an earlier part, which also takes its markers, such as `cache_control`.
      parts[merged] = { ...part, ...parts[merged] } as ContentPart
    } else merged = parts.push(mapPart(part, () => own.shift() ?? '')) - 1
  })
  return { ...message, content: parts }
}

/** Refuses, by name, a shape in which text would pass its rails unseen. */
export function assertReadable(message: Message): void {
  for (const field in message) {
    if (field === 'role' || field === 'content' || !FOREIGN_FIELD.test(field)) continue
    if (!isBlank(message[field as keyof Message]))
      throw unreadable(`rails cannot read a message's "${field}": use content and tool_calls`)
  }
  if (!Array.isArray(message.content)) return
  const block = (message.content as ContentPart[]).find(({ type }) => TOOL_BLOCK.test(type))
  if (block) {
    throw unreadable(
      `rails cannot read a content block of type ${block.type.trim()}: use tool_calls, and messages with the role tool`,
    )
  }
}

/** A copy of `message` in which `map` has replaced what the model reads beside its text: its author's name, and its files' names and titles. */
export function mapLabels(message: Message, map: MapText): Message {
  const { role, name, content } = message
  const named = role === 'user' && name ? { ...message, name: mapProse(name, map) } : message
  if (!Array.isArray(content)) return named
  const parts = content.map((part) => (isProse(part) ? part : mapLabelsIn(part, map)))
  return { ...named, content: parts }
}

function mapLabelsIn<T>(value: T, map: MapText): T {
  if (value?.constructor !== Object) return value
  const entries = Object.entries(value).map(([key, item]) => [
    key,
    typeof item === 'string' && item && LABEL_KEY.test(key) ? map(item) : mapLabelsIn(item, map),
  ])
  return Object.fromEntries(entries)
}

function readPart(part: ContentPart): string[] {
  return listTexts((map) => mapPart(part, map))
}

function mapPart(part: ContentPart, map: MapText): ContentPart {
  if (isProse(part)) return mapProse(part, map)
  // By the field, not by `type`: providers also read `input_text` and the like as text.
  if (typeof part.text === 'string') return { ...part, text: map(part.text) }
  return mapTextFile(part, map) ?? part
}

/** Whether a part is neither plain text nor a file, so that all its strings are read. */
function isProse({ type, text, source }: ContentPart): boolean {
  return typeof text !== 'string' && (source?.type === 'content' || !MEDIA.test(type))
}
