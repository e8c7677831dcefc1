import type { Message } from '../../../content/messages.js'
import { type Json, toList } from '../../../util/json.js'
import {
  assertOneSpelling,
  type Entry,
  entryAt,
  type Field,
  replyEntry,
  toContent,
  toRecords,
  toRole,
  writeEntries,
} from '../../prompts.js'
import type { Prompt } from '../../protocol.js'
import { INPUT } from './blocks.js'

export function readRequest(body: Json): Prompt {
  assertOneSpelling(body, 'messages', 'system')
  const sent = toRecords(body.messages, 'messages')
  /** The blocks of each message that has tool results: each of those, and the runs between them. */
  const split = new Map<Json, Json[]>()
  const entries = [
    ...(body.system ? [entryAt(body, 'system', { role: 'system' }, 'system')] : []),
    ...sent.flatMap((message, at) => toEntries(message, `messages[${at}].content`, split)),
  ]
  return {
    messages: entries.map(({ message }) => message),
    texts: [],
    write(checked) {
      const dropped = writeEntries(entries, checked)
      for (const [message, parts] of split) {
        const kept = parts.filter((part) => !dropped.has(part))
        message.content = kept.flatMap((part) => (part.type ? part : part.content))
        if (kept.length === 0) dropped.add(message)
      }
      return { ...body, messages: sent.filter((message) => !dropped.has(message)) }
    },
  }
}

function toEntries(message: Json, path: string, split: Map<Json, Json[]>): Entry[] {
  assertOneSpelling(message, 'role', 'content')
  const role = toRole(message.role)
  const blocks = toList(toContent(message.content, path))
  if (role === 'assistant') {
    const texts = blocks.filter(({ type, text }) => type === 'text' && typeof text === 'string')
    const places: Field[] =
      typeof message.content === 'string'
        ? [[message, 'content']]
        : texts.map((block) => [block, 'text'])
    const calls = blocks.filter(({ type }) => type === 'tool_use')
    return [
      replyEntry(
        places,
        calls.map((holder) => ({ holder, where: INPUT, id: holder.id })),
        [message],
      ),
    ]
  }
  if (!blocks.some(isResult)) return [entryAt(message, 'content', { role }, path)]
  const parts: Json[] = []
  for (const block of blocks) {
    if (isResult(block)) parts.push(block)
    else if (parts.length > 0 && !isResult(parts.at(-1))) parts.at(-1).content.push(block)
    else parts.push({ content: [block] })
  }
  split.set(message, parts)
  return parts.map((part) => {
    const head: Omit<Message, 'content'> = isResult(part)
      ? { role: 'tool', tool_call_id: part.tool_use_id }
      : { role }
    return entryAt(part, 'content', head, path)
  })
}

function isResult({ type }: Json): boolean {
  return type === 'tool_result'
}
