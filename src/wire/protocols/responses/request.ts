import { readMessage, rewriteMessage } from '../../../content/message-text.js'
import type { Message } from '../../../content/messages.js'
import { readProse } from '../../../content/prose.js'
import { isRecord, type Json, toList } from '../../../util/json.js'
import {
  assertOneSpelling,
  type Entry,
  entryAt,
  type Field,
  replyEntry,
  toRecords,
  toRole,
  writeEntries,
} from '../../prompts.js'
import type { Prompt } from '../../protocol.js'
import { describeCall } from './items.js'
import { isOwnMessage, skipRefusals } from './refusal.js'

/** Items that the provider wrote, or that list tools. */
const THE_MODELS =
  /_call$|^(?:reasoning|compaction|program(?:_output)?|mcp_(?:list_tools|approval_request)|tool_search_output|additional_tools|item_reference)$/

export function readRequest(body: Json, refusal: string): Prompt {
  assertOneSpelling(body, 'input', 'instructions', 'prompt')
  const sent = typeof (body.input ?? '') === 'string' ? [] : toRecords(body.input, 'input')
  const items = sent.map((item) => (isOwnMessage(item) ? toPlainRefusal(item, refusal) : item))
  const entries = [
    ...(body.instructions
      ? [entryAt(body, 'instructions', { role: 'system' }, 'instructions')]
      : []),
    ...(typeof body.input === 'string' ? [entryAt(body, 'input', { role: 'user' }, 'input')] : []),
    ...toEntries(items),
  ]
  const values = isRecord(body.prompt?.variables) ? body.prompt.variables : {}
  const variables = Object.keys(values).map((name) => {
    const value = values[name]
    const message: Message = {
      role: 'user',
      content: isRecord(value) ? [value as never] : String(value),
    }
    return { name, message, text: readMessage(message) }
  })
  const previous = skipRefusals(body.previous_response_id)
  return {
    messages: entries.map(({ message }) => message),
    texts: variables.map(({ text }) => text),
    hasHiddenHistory:
      Boolean(previous || body.conversation) ||
      items.some(({ type }) => /^(?:item_reference|compaction)$/.test(type)),
    needsWriting: previous !== body.previous_response_id || sent.some(isOwnMessage),
    write(checked, texts) {
      const dropped = writeEntries(entries, checked)
      for (const [at, { name, message, text }] of variables.entries())
        if (texts[at] !== text)
          [values[name]] = [rewriteMessage(message, texts[at] as string).content].flat()
      const input = sent.length > 0 ? items.filter((item) => !dropped.has(item)) : body.input
      return { ...body, input, previous_response_id: previous }
    },
  }
}

/** A refusal of railtrace's without its ID. The AI SDK sends only a reference to it. */
function toPlainRefusal({ content }: Json, refusal: string): Json {
  return { role: 'assistant', content: toList(content)[0]?.text ?? content ?? refusal }
}

/** The items of one reply become one message. */
function toEntries(items: readonly Json[]): Entry[] {
  const entries: Entry[] = []
  let reply: Json[] = []
  function endReply() {
    if (reply.length > 0) entries.push(toReply(reply))
    reply = []
  }
  items.forEach((item, at) => {
    assertOneSpelling(item, 'role', 'content', 'output', 'type')
    const role = 'content' in item && item.role ? toRole(item.role) : undefined
    const isReplied = role ? role === 'assistant' : THE_MODELS.test(item.type)
    if (isReplied) reply.push(item)
    const entry = role
      ? !isReplied && entryAt(item, 'content', { role }, `input[${at}].content`)
      : toOther(item, isReplied, at)
    if (!entry) return
    endReply()
    entries.push(entry)
  })
  endReply()
  return entries
}

/** A tool's result, or an item of an unknown type, whose prose is checked as the user's. */
function toOther(item: Json, isReplied: boolean, at: number): Entry | undefined {
  if (item.output !== undefined && item.output !== null) {
    const head = { role: 'tool', tool_call_id: item.call_id ?? item.id } as const
    if (!isRecord(item.output)) return entryAt(item, 'output', head, `input[${at}].output`)
    const write = ({ content }: Message) => void (item.output = toList(content).at(-1))
    return { message: { ...head, content: [item.output as never] }, write, owns: [item] }
  }
  if (isReplied || !readProse(item)) return undefined
  const write = ({ content }: Message) => void Object.assign(item, toList(content).at(-1))
  return { message: { role: 'user', content: [{ ...item }] }, write, owns: [item] }
}

function toReply(items: readonly Json[]): Entry {
  const texts = items.flatMap((item): Field[] => {
    if (!item.role) return []
    if (typeof item.content === 'string') return [[item, 'content']]
    return toList(item.content).flatMap((part) =>
      ['text', 'refusal']
        .filter((key) => typeof part?.[key] === 'string')
        .map((key): Field => [part, key]),
    )
  })
  const calls = items.flatMap((holder) => {
    const call = describeCall(holder)
    return call && !call.hasRun ? { ...call, holder } : []
  })
  return replyEntry(texts, calls, items)
}
