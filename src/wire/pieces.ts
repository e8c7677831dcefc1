/** Makes pieces of the fields in a reply's JSON. Each writes a rail's change back into its field. */
import { stringifyExact } from '../content/exact-json.js'
import { joinPlaces, type Key, type Place } from '../content/places.js'
import { listProse } from '../content/prose.js'
import { isCompaction } from '../content/provider-words.js'
import { type Arguments, fromArguments, toToolCall } from '../content/tool-calls.js'
import { isRecord, type Json } from '../util/json.js'
import type { Piece } from './protocol.js'

/** The fields that quote the request or the reply's text for the application to read. */
const QUOTING = /^(?:metadata|citations?|annotations?|groundingSupports)$/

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
  const places = listProse(holder, key)
  return places.length === 0 ? [] : [placedAt(joinPlaces(places), type, block)]
}

export function placedAt(
  place: Place,
  type: 'reasoning' | 'other' = 'other',
  block?: unknown,
): Piece {
  const source = (checked: Piece) =>
    checked.changed && place.set((checked as { text: string }).text)
  return { type, text: place.text, block, source }
}

/**
 * A piece of reasoning that may be signed. A stream sends the signature last, so `isSigned` is asked when the
 * piece leaves. Signed reasoning cannot be edited: `drop` leaves it out.
 */
export function sealed(
  value: Json,
  block: unknown,
  isSigned: () => boolean,
  drop: () => void,
): Piece {
  const place = joinPlaces(listProse([value], 0))
  const source = (checked: Piece) =>
    checked.changed &&
    (isSigned() ? drop() : place.text && place.set((checked as { text: string }).text))
  // A summary with no signature cannot be linked to its turns later, so it has to get their values back now.
  const restores = isCompaction(value) && !isSigned()
  return { type: 'reasoning', text: place.text, sealed: true, restores, block, source }
}

/** A field that a protocol does not know. In a list, a verdict on one item spares the others. */
export function fieldOf(holder: Json, key: string): Piece[] {
  const value = holder[key]
  const isList = Array.isArray(value) && listProse(holder, key).length > 1
  const pieces = isList ? value.flatMap((_, at) => proseAt(value, at)) : proseAt(holder, key)
  return QUOTING.test(key) ? pieces.map(restoring) : pieces
}

export function restoring(piece: Piece): Piece {
  return { ...piece, restores: true }
}

export function othersIn(holder: Json, known?: ReadonlySet<string>): Piece[] {
  const pieces: Piece[] = []
  if (isRecord(holder))
    for (const key in holder) if (!known?.has(key)) pieces.push(...fieldOf(holder, key))
  return pieces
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
      holder[where.key] = fromArguments(checked.call.function.arguments, value, where)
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
      holder[key] = isFirst
        ? fromArguments(checked.call.function.arguments, value, this.#where)
        : ''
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
