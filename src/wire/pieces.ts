/** Makes pieces of the fields in a reply's JSON. Each writes a rail's change back into its field. */
import type { ToolCall } from '../content/messages.js'
import { mapProse, readProse, rewriteTexts } from '../content/prose.js'
import { isRecord, type Json } from '../util/json.js'
import { parseExact, stringifyExact } from './exact-json.js'
import type { Piece } from './protocol.js'

/** Keys whose values are bytes, counts or a provider's own terms. */
const OPAQUE =
  /^(?:model|usage|obfuscation|fingerprint|logprobs|tools|tool_name|server_(?:name|label)|namespace|execution|severity|category_applied_input_types)$|_(?:type|reason|at|b64|format)$|^error_code$/

type Key = string | number
type Where = { block?: unknown; choice?: number | undefined }

/** A piece that checks nothing, and runs `leave` once all before it has been written. */
export function onLeaving(leave: (modified: boolean) => void): Piece {
  return { type: 'notice', source: (_, modified) => leave(modified) }
}

/** The string at `holder[key]`, if there is one, as the reply's text. */
export function textAt(holder: Json, key: Key, { block, choice }: Where = {}): Piece[] {
  const text = holder[key]
  if (typeof text !== 'string') return proseAt(holder, key)
  const source = (checked: Piece) => {
    if (checked.changed) holder[key] = (checked as { text: string }).text
  }
  return text ? [{ type: 'text', text, block, choice, source }] : []
}

/** The prose in `holder[key]`, whatever its shape, as reasoning or as text beside the reply. */
export function proseAt(
  holder: Json,
  key: Key,
  type: 'reasoning' | 'other' = 'other',
  block?: unknown,
): Piece[] {
  const value = holder[key]
  const text = value ? readProse(value, OPAQUE) : ''
  const source = (checked: Piece) => {
    const rewrite = (checked as { text: string }).text
    if (checked.changed) holder[key] = rewriteTexts((map) => mapProse(value, map, OPAQUE), rewrite)
  }
  return text ? [{ type, text, block, source }] : []
}

/** Reasoning that a signature covers. It is never edited: if a rail would, `drop` leaves it out. */
export function sealed(value: Json, block: unknown, drop: () => void): Piece {
  const source = ({ changed }: Piece) => changed && drop()
  return { type: 'reasoning', text: readProse(value, OPAQUE), sealed: true, block, source }
}

export function hasProse(key: string, value: Json): boolean {
  return Boolean(value) && value !== true && readProse({ [key]: value }, OPAQUE) !== ''
}

/** A field that a protocol does not know. In a list, a verdict on one item spares the others. */
export function fieldOf(holder: Json, key: string): Piece[] {
  const value = holder[key]
  if (!hasProse(key, value)) return []
  return Array.isArray(value) ? value.flatMap((_, at) => proseAt(value, at)) : proseAt(holder, key)
}

export function othersIn(holder: Json, known: ReadonlySet<string>): Piece[] {
  const pieces: Piece[] = []
  if (isRecord(holder))
    for (const key in holder) if (!known.has(key)) pieces.push(...fieldOf(holder, key))
  return pieces
}

export function keys(list: string): ReadonlySet<string> {
  return new Set(list.split(/\s+/))
}

export function removeFrom(holder: Json, key: Key, item: Json): void {
  holder[key] = holder[key].filter((other: Json) => other !== item)
}

/** Where a tool call has its arguments. Rails get JSON, so a tool's free text or action is put under its key. */
export interface Arguments {
  readonly key: string
  readonly isJson: boolean
}

export const JSON_ARGUMENTS: Arguments = { key: 'arguments', isJson: true }

export function toToolCall(
  id: Json,
  name: Json,
  value: Json,
  { key, isJson }: Arguments,
): ToolCall {
  const json =
    isJson && typeof value === 'string'
      ? value
      : stringifyExact(isJson ? (value ?? {}) : { [key]: value })
  return {
    id: String(id ?? ''),
    type: 'function',
    function: { name: String(name ?? ''), arguments: json },
  }
}

/** The arguments of `call`, in the form that `value` had. */
export function fromToolCall(call: ToolCall, value: Json, { key, isJson }: Arguments): Json {
  const json = call.function.arguments
  if (isJson) return typeof value === 'string' ? json : parseExact(json)
  return parseExact(json)?.[key] ?? mapProse(value, () => '')
}

/** The tool call whose arguments `holder` has. */
export function callAt(
  holder: Json,
  where: Arguments,
  id: Json,
  name: Json,
  hasRun = false,
): Piece {
  const value = holder[where.key]
  const source = (checked: Piece) => {
    if (checked.changed && 'call' in checked && checked.call)
      holder[where.key] = fromToolCall(checked.call, value, where)
  }
  return { type: 'tool_call', call: toToolCall(id, name, value, where), hasRun, source }
}

/** A tool call whose arguments are streamed. After a rewrite, the first piece has them all. */
export class StreamedArguments {
  readonly #where: Arguments
  #text = ''

  constructor(where: Arguments) {
    this.#where = where
  }

  get text(): string {
    return this.#text
  }

  /** A piece that waits for this call, with the next of its arguments at `holder[key]`, if any. */
  add(holder?: Json, key = this.#where.key): Piece {
    const value = holder?.[key]
    if (!value) return { type: 'tool_piece', block: this }
    const isFirst = this.#text === ''
    this.#text += typeof value === 'string' ? value : stringifyExact(value)
    const source = (checked: Piece) => {
      if (!checked.changed || !('call' in checked) || !checked.call) return
      holder[key] = isFirst ? fromToolCall(checked.call, value, this.#where) : ''
    }
    return { type: 'tool_piece', block: this, source }
  }

  toPiece(id: Json, name: Json, hasRun = false): Piece {
    return {
      type: 'tool_call',
      call: toToolCall(id, name, this.#text, this.#where),
      hasRun,
      block: this,
    }
  }
}

/** An error is passed on as it came, but Groq's holds what the model had written. */
export function readFailedGeneration(data: Json): Piece[] {
  return data?.error?.failed_generation ? proseAt(data.error, 'failed_generation') : []
}
