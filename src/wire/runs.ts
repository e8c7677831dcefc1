/**
 * Deltas that have to wait anyway, such as those of a tool call, differ only in their text. So a run of them is
 * checked as one event and kept as bytes, which takes a tenth of the memory. The client still gets each event as
 * it came.
 */
import { spreadRewrite } from '../content/spread.js'
import { parseJson } from '../util/json.js'
import { parseEvent, type ServerEvent, splitEvents } from './events.js'
import type { Delta, StreamReader } from './protocol.js'

/** Fields that change with each event, and say nothing. */
const COUNTERS = /,?"(?:obfuscation":"\w*"|sequence_number":\d+)/g
/** A string that needs no parsing. */
const NO_ESCAPES = /^"[ !#-[\]-\uffff]+"$/
const MAX_LENGTH = 32 * 1024

/** One event that has the text of several. */
export interface Run extends ServerEvent {
  readonly bytes: Buffer
}

/** What an event has before and after its text. */
interface Frame {
  readonly before: string
  readonly after: string
  readonly hasCounters: boolean
}

export class Runs {
  readonly #reader: StreamReader
  #open:
    | { frame: Frame; first: ServerEvent; raws: string[]; length: number; text: string }
    | undefined

  constructor(reader: StreamReader) {
    this.#reader = reader
  }

  /** Adds to `events` those that `raw` completes. `waits` says of a delta that it could not leave yet. */
  add(raw: string, waits: (delta: Delta) => boolean, events: ServerEvent[]): void {
    const open = this.#open
    const text = open && open.length < MAX_LENGTH ? readText(open.frame, raw) : undefined
    if (open && text !== undefined) {
      open.raws.push(raw)
      open.length += raw.length
      open.text += text
      return
    }
    this.flush(events)
    const event = parseEvent(raw)
    const delta = event.data && raw.length < MAX_LENGTH && this.#reader.findDelta(event.data)
    const frame = delta && waits(delta) && toFrame(raw, delta)
    if (frame)
      this.#open = {
        frame,
        first: event,
        raws: [raw],
        length: raw.length,
        text: delta.holder[delta.key],
      }
    else events.push(event)
  }

  flush(events: ServerEvent[]): void {
    if (!this.#open) return
    const { first, raws, text, frame } = this.#open
    this.#open = undefined
    if (raws.length === 1) {
      events.push(first)
      return
    }
    // The last one has the latest sequence number.
    const { name, data } = frame.hasCounters ? parseEvent(raws.at(-1) as string) : first
    const { holder, key } = this.#reader.findDelta(data) as Delta
    holder[key] = text
    const run: Run = { name, data, bytes: Buffer.from(raws.join('')) }
    events.push(run)
  }

  /** The events of a run, each with its share of the run's text as that is now. */
  split({ data, bytes }: Run): ServerEvent[] {
    const events = splitEvents(bytes.toString()).map(parseEvent)
    const deltas = events.map((event) => this.#reader.findDelta(event.data))
    const now = this.#reader.findDelta(data)
    const texts = spreadRewrite(
      deltas.map((delta) => delta?.holder[delta.key] ?? ''),
      now?.holder[now.key] ?? '',
      '',
    )
    for (const [at, delta] of deltas.entries()) if (delta) delta.holder[delta.key] = texts[at]
    return events
  }
}

export function isRun(event: ServerEvent): event is Run {
  return 'bytes' in event
}

function toFrame(given: string, { holder, key }: Delta): Frame | undefined {
  const raw = given.replace(COUNTERS, '')
  const name = `"${key}":`
  const at = raw.indexOf(name) + name.length
  const literal = /^ ?"(?:[^"\\]|\\.)*"/.exec(raw.slice(at))?.[0]
  if (at < name.length || raw.includes(name, at) || !literal || parseJson(literal) !== holder[key])
    return undefined
  return {
    before: raw.slice(0, at),
    after: raw.slice(at + literal.length),
    hasCounters: raw !== given,
  }
}

/** The text of an event that fits `frame`. */
function readText({ before, after, hasCounters }: Frame, given: string): string | undefined {
  const raw = hasCounters ? given.replace(COUNTERS, '') : given
  if (raw.slice(0, before.length) !== before || raw.slice(-after.length) !== after) return undefined
  const literal = raw.slice(before.length, -after.length)
  if (NO_ESCAPES.test(literal)) return literal.slice(1, -1)
  const text = /[\r\n]/.test(literal) ? undefined : parseJson(literal)
  return typeof text === 'string' && text !== '' ? text : undefined
}
