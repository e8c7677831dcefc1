/** What the protocols share in reading a request. */
import type { ContentPart, Message } from '../content/messages.js'
import { isRecord, type Json } from '../util/json.js'
import { unreadable } from '../verdict/fault.js'
import { type Arguments, fromToolCall, toToolCall } from './pieces.js'

const ROLES = ['system', 'developer', 'assistant', 'tool', 'function'] as const

/** A role that railtrace does not know is checked as the user's. */
export function toRole(role: Json): Message['role'] {
  const typed = String(role).trim().toLowerCase()
  return ROLES.find((known) => known === typed) ?? 'user'
}

/** @throws TypeError, naming `path`, for anything but a list of objects. */
export function toRecords(value: Json, path: string): Json[] {
  if (Array.isArray(value) && value.every(isRecord)) return value
  throw unreadable(`${path}: expected an array of objects`)
}

export function toContent(value: Json, path: string): string | ContentPart[] | null | undefined {
  if (typeof value === 'string' || value === null || value === undefined) return value
  return toRecords(value, path)
}

/** Some servers read keys in any letter case, so `Messages` would reach the model and no rail. */
export function assertOneSpelling(holder: Json, ...names: string[]): void {
  for (const key in holder)
    if (!names.includes(key) && names.includes(key.toLowerCase()))
      throw unreadable(`rails cannot read "${key}": write it in lower case`)
}

/** A message for the rails, and the way to write its rewrite into the request's own JSON. */
export interface Entry {
  readonly message: Message
  write(checked: Message): void
  /** What leaves the request if the message is left out. */
  readonly owns: readonly Json[]
}

/** The content at `holder[key]` as a message. */
export function entryAt(
  holder: Json,
  key: string,
  message: Omit<Message, 'content'>,
  path: string,
): Entry {
  const content = toContent(holder[key], path)
  const write = (checked: Message) => void (holder[key] = checked.content)
  return { message: { ...message, content }, write, owns: [holder] }
}

/** A field of the request's JSON. */
export type Field = readonly [holder: Json, key: string]

export interface EarlierCall {
  readonly holder: Json
  readonly where: Arguments
  readonly id: Json
}

/** An earlier reply of the model's: its texts and tool calls, and nothing that is signed. */
export function replyEntry(
  texts: readonly Field[],
  calls: readonly EarlierCall[],
  owns: readonly Json[],
): Entry {
  const content = texts.map(([holder, key]) => ({ type: 'text', text: holder[key] }))
  const tool_calls = calls.map(({ holder, where, id }) =>
    toToolCall(id, holder.name ?? holder.type, holder[where.key], where),
  )
  function write(checked: Message): void {
    const parts = checked.content as readonly ContentPart[]
    for (const [at, [holder, key]] of texts.entries()) holder[key] = parts[at]?.text ?? ''
    for (const [at, { holder, where }] of calls.entries()) {
      const call = checked.tool_calls?.[at]
      if (call && call !== tool_calls[at])
        holder[where.key] = fromToolCall(call, holder[where.key], where)
    }
  }
  return { message: { role: 'assistant', content, tool_calls }, write, owns }
}

/** Writes the messages that changed. Returns what is to be left out. */
export function writeEntries(
  entries: readonly Entry[],
  checked: readonly (Message | undefined)[],
): Set<Json> {
  const dropped = new Set<Json>()
  entries.forEach(({ message, write, owns }, at) => {
    const now = checked[at]
    if (!now) for (const each of owns) dropped.add(each)
    else if (now !== message) write(now)
  })
  return dropped
}
