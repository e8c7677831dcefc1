/** A streamed response has each text up to five times, and each tool call four. The first is checked, and its copies follow it. */
import { keys } from '../../../content/places.js'
import { isBlank } from '../../../content/prose.js'
import { type Arguments, JSON_ARGUMENTS } from '../../../content/tool-calls.js'
import { withText } from '../../../engine/parts.js'
import { isRecord, type Json } from '../../../util/json.js'
import type { ServerEvent } from '../../events.js'
import {
  callAt,
  fieldOf,
  onLeaving,
  othersIn,
  proseAt,
  StreamedArguments,
  textAt,
} from '../../pieces.js'
import type { Delta, Piece, Refusal, StreamReader } from '../../protocol.js'
import { Rewrite } from '../../rewrites.js'
import { CallExcerpts, isExcerpt } from './call-excerpts.js'
import { describeCall, readItem, readItemPart, readResponse } from './items.js'
import { SentEvents } from './sent-events.js'

const EVENT = 'response item part annotation size quality background error'
const [ANY_EVENT, DELTA, TEXT_DONE] = [keys(EVENT), keys(`${EVENT} delta`), keys('text refusal')]
const EXCERPT = keys('delta command diff')
const TERMINAL = /^response\.(?:completed|incomplete|failed)$/
const TEXT_EVENT = /^response\.(?:output_text|refusal|content_part)\./

export class ResponsesStream implements StreamReader {
  isComplete = false
  readonly holdsStart: boolean

  readonly #sent: SentEvents
  readonly #items = new Map<unknown, Json>()
  /** The texts that come in deltas, by their place, and those that have grown since a copy was looked up. */
  readonly #texts = new Map<string, Rewrite>()
  readonly #grown = new Set<Rewrite>()
  readonly #reasoning = new Set<Rewrite>()
  readonly #arguments = new Map<string, { streamed: StreamedArguments; index: unknown }>()
  readonly #excerpts = new Map<unknown, CallExcerpts>()
  /** What has been checked, by its value: a copy that differs is checked for itself. */
  readonly #knownTexts = new Map<string, Rewrite>()
  readonly #knownCalls = new Map<string, unknown>()

  /** What a shell prints, by its command and then by `stdout` or `stderr`. */
  readonly #printed = new Map<string, Record<string, object>>()
  /** The client has the events up to this one. */
  readonly #after: number

  constructor(request: Json, { searchParams }: URL) {
    this.#after = Number(searchParams.get('starting_after') ?? Number.NaN)
    this.holdsStart = request.store !== false && !request.background && request.input !== undefined
    this.#sent = new SentEvents(request, (data) => this.#texts.get(toPlace(data))?.checked ?? '')
  }

  read({ data }: ServerEvent): Piece[] {
    if (!data || data.type === 'error') return []
    if (isExcerpt(data) && !this.#findCall(data)?.hasRun) {
      const excerpts = this.#excerpts.get(data.output_index) ?? new CallExcerpts()
      this.#excerpts.set(data.output_index, excerpts)
      return [excerpts.read(data), ...othersIn(data, EXCERPT)]
    }
    if (typeof data.delta === 'string') return [...this.#readDelta(data), ...othersIn(data, DELTA)]
    if (isRecord(data.delta)) return [...this.#readPrinted(data), ...othersIn(data, DELTA)]
    const isTerminal = TERMINAL.test(data.type)
    this.isComplete ||= isTerminal
    if (isRecord(data.response)) this.#sent.response = data.response
    const ended = isTerminal
      ? this.end()
      : /\.done$/.test(data.type)
        ? [...this.#endPrinted(data), ...this.#endCalls(data.output_index)]
        : []
    return [...this.#endReasoning(), ...ended, ...this.#readWhole(data).map(this.#asCopy)]
  }

  #readDelta(data: Json): Piece[] {
    const place = toPlace(data)
    if (!TEXT_EVENT.test(data.type) && this.#findCall(data)) {
      if (!this.#arguments.has(place))
        this.#arguments.set(place, {
          streamed: new StreamedArguments(toArguments(data)),
          index: data.output_index,
        })
      return [this.#arguments.get(place)?.streamed.add(data, 'delta') as Piece]
    }
    const text = this.#texts.get(place) ?? new Rewrite()
    this.#texts.set(place, text)
    this.#grown.add(text)
    if (TEXT_EVENT.test(data.type))
      return [...this.#endReasoning(), ...textAt(data, 'delta', { block: text }).map(text.follow)]
    this.#reasoning.add(text)
    return proseAt(data, 'delta', 'reasoning', text).map(text.follow)
  }

  #readPrinted(data: Json): Piece[] {
    const place = `${data.output_index} ${data.command_index}`
    const blocks = this.#printed.get(place) ?? Object.create(null)
    this.#printed.set(place, blocks)
    return Object.keys(data.delta).flatMap((key) =>
      proseAt(data.delta, key, 'reasoning', (blocks[key] ??= {})),
    )
  }

  #endPrinted({ output_index, command_index }: Json): Piece[] {
    const place = `${output_index} ${command_index}`
    const blocks = Object.values(this.#printed.get(place) ?? {})
    this.#printed.delete(place)
    return blocks.map((block) => ({ type: 'end', block }))
  }

  #readWhole(data: Json): Piece[] {
    const { response, item, part, type } = data
    const isReasoning = /reasoning/.test(type) || /reasoning|summary/.test(part?.type)
    if (/\.done$/.test(type) && !item && !part) {
      const call = this.#findCall(data)
      const where = toArguments(data)
      if (!call) return readItemPart(data, isReasoning, TEXT_DONE)
      if (where.key in data)
        return [
          callAt(data, where, call.id, call.name, call.hasRun),
          ...othersIn(data, new Set(['name', where.key])),
        ]
    }
    const text = this.#texts.get(toPlace(data))
    return [
      ...(isRecord(response) ? readResponse(response) : []),
      ...(isRecord(item) ? this.#readItem(data) : []),
      ...(isRecord(part) ? readItemPart(part, isReasoning) : []),
      ...fieldOf(data, 'annotation'),
      ...othersIn(data, ANY_EVENT),
      ...(data.annotation && text
        ? [onLeaving(() => void (data.annotation = text.move(data.annotation)))]
        : []),
    ]
  }

  #readItem({ type, item, output_index }: Json): Piece[] {
    this.#items.set(output_index, item)
    const call = describeCall(item)
    if (call && type.endsWith('.done')) this.#sent.calls.push(item)
    const excerpts = this.#excerpts.get(output_index)
    if (excerpts) excerpts.item = item
    const pieces = readItem(item).map((piece) =>
      excerpts && piece.type === 'tool_call' ? { ...piece, block: excerpts } : piece,
    )
    if (!call || !type.endsWith('.added') || !isBlank(item[call.where.key])) return pieces
    // Its arguments are yet to come. No part of a call for the application leaves before they have passed.
    const rest = pieces.filter((piece) => piece.type !== 'tool_call')
    return call.hasRun ? rest : [{ type: 'tool_piece', block: item }, ...rest]
  }

  readonly #asCopy = (piece: Piece): Piece => {
    if (piece.type === 'tool_call') {
      const key = `${piece.call.function.name} ${piece.call.function.arguments}`
      const known = this.#knownCalls.get(key)
      if (known) return { type: 'tool_piece', block: known, source: piece.source }
      const block = piece.block ?? piece
      this.#knownCalls.set(key, block)
      return { ...piece, block }
    }
    if (piece.type !== 'text' && piece.type !== 'reasoning') return piece
    for (const text of this.#grown) this.#knownTexts.set(text.written, text)
    this.#grown.clear()
    const known = this.#knownTexts.get(piece.text)
    if (known?.written === piece.text)
      return onLeaving((modified) => piece.source?.(withText(piece, known.checked), modified))
    const text = new Rewrite()
    this.#knownTexts.set(piece.text, text)
    return text.follow(piece)
  }

  /** The tool call that an event belongs to, if it does. */
  #findCall({ type, output_index, item_id, name }: Json) {
    if (!/_call_/.test(type)) return undefined
    const call = describeCall(this.#items.get(output_index) ?? {})
    return call ?? { id: item_id, name, hasRun: false }
  }

  #endReasoning(): Piece[] {
    const ends = [...this.#reasoning].map((block): Piece => ({ type: 'end', block }))
    this.#reasoning.clear()
    return ends
  }

  /** The calls whose deltas have ended: those of one item, or all. */
  #endCalls(only?: unknown): Piece[] {
    return [...this.#arguments].flatMap(([place, { streamed, index }]) => {
      if (only !== undefined && index !== only) return []
      this.#arguments.delete(place)
      const { id, name, hasRun } = describeCall(this.#items.get(index) ?? {}) ?? {}
      const piece = streamed.toPiece(id, name, hasRun)
      this.#asCopy(piece)
      return piece
    })
  }

  findDelta(data: Json): Delta | undefined {
    const isPlain =
      typeof data.delta === 'string' && !/audio/.test(data.type) && isBlank(data.logprobs)
    return isPlain && !this.#wasSent(data)
      ? { holder: data, key: 'delta', isCall: /_call_/.test(data.type) }
      : undefined
  }

  end(): Piece[] {
    return [...this.#endCalls(), ...[...this.#excerpts.values()].flatMap((each) => each.end())]
  }

  isLast({ data }: ServerEvent): boolean {
    return TERMINAL.test(data?.type)
  }

  readonly isEnd = this.isLast

  write({ data }: ServerEvent, modified: boolean): boolean {
    if (modified && data?.logprobs) data.logprobs = []
    if (data) this.#sent.note(data)
    return !this.#wasSent(data)
  }

  #wasSent(data: Json): boolean {
    return data?.sequence_number <= this.#after
  }

  refuse(refusal: Refusal, isAlone = false): ServerEvent[] {
    if (isAlone) this.#sent.forget()
    return this.#sent.refuse(refusal)
  }
}

/** Which text or call an event is about. */
function toPlace({
  type,
  output_index,
  item_id,
  content_index,
  summary_index,
  command_index,
}: Json): string {
  const kind = TEXT_EVENT.test(type) ? 'text' : type
  return `${kind} ${output_index ?? item_id} ${content_index ?? summary_index ?? command_index}`
}

/** An event's name ends in that of the field which it fills, as `response.custom_tool_call_input.delta` does. */
function toArguments({ type }: Json): Arguments {
  const key = /([a-z]+)\.\w+$/.exec(type)?.[1] ?? 'arguments'
  return key === 'arguments' ? JSON_ARGUMENTS : { key, isJson: false }
}
