/** Server-sent events that keep the text in which they came, so that one which is not edited leaves as it was. */
import { StringDecoder } from 'node:string_decoder'
import { createParser, type EventSourceMessage } from 'eventsource-parser'
import { parseExact, stringifyExact } from '../content/exact-json.js'
import type { Json } from '../util/json.js'
import { Meter } from './limits.js'

export interface ServerEvent {
  /** `undefined` for an event of railtrace's own. */
  raw?: string | undefined
  readonly name?: string | undefined
  readonly id?: string | undefined
  /** `undefined` for a comment, `[DONE]`, or anything else that is no JSON. */
  readonly data?: Json
  /** Whatever it holds that is neither JSON nor a comment. */
  readonly text?: string | undefined
}

export const EVENT_STREAM = 'text/event-stream'
export const DONE = { raw: 'data: [DONE]\n\n', text: '[DONE]' } as const

/** A blank line. A `\r` at the end may be half of `\r\n`. */
const EVENT_END = /(?:\r\n|\n|\r(?!\n))(?:\r\n|\n|\r(?!\n|$))/g

/** The events of a body as text, in lists of those that arrived together. */
export async function* readEvents(
  body: AsyncIterable<Uint8Array>,
  meter = new Meter(),
): AsyncGenerator<string[]> {
  const decoder = new StringDecoder()
  // Only the end of an unfinished event is searched again, so a long one costs no more than its length.
  let [head, rest] = ['', '']
  let isStart = true
  for await (const bytes of body) {
    meter.read(bytes.length)
    let text = rest + decoder.write(bytes)
    if (isStart && text) [text, isStart] = [text.replace(/^\ufeff/, ''), false]
    const [events, before] = [[] as string[], head.length]
    let done = 0
    for (EVENT_END.lastIndex = 0; EVENT_END.test(text); head = '')
      events.push(head + text.slice(done, (done = EVENT_END.lastIndex)))
    const kept = Math.max(done, text.length - 3)
    head += text.slice(done, kept)
    rest = text.slice(kept)
    if (head.length !== before) meter.hold(head.length - before)
    if (events.length > 0) yield events
  }
  meter.hold(-head.length)
  if (head + rest) yield [head + rest]
}

/** The events of a text that holds only whole ones. */
export function splitEvents(text: string): string[] {
  const ends = [...text.matchAll(EVENT_END)].map((end) => end.index + end[0].length)
  if (ends.at(-1) !== text.length) ends.push(text.length)
  return ends.map((end, at) => text.slice(ends[at - 1] ?? 0, end))
}

let message: EventSourceMessage | undefined
let stray: string | undefined
const parser = createParser({
  onEvent: (event) => void (message = event),
  onError: ({ line }) => void (stray = `${stray ?? ''}${line}\n`),
})

export function parseEvent(raw: string): ServerEvent {
  // Gemini sends an error in mid-stream as bare JSON.
  const bare = raw.startsWith('{') ? parseExact(raw) : undefined
  if (bare) return { raw, data: bare }
  parser.feed(raw.endsWith('\n\n') ? raw : `${raw}\n\n\n`)
  parser.reset()
  const { event: name, id, data: text } = message ?? ({} as Partial<EventSourceMessage>)
  const data = text?.trimStart().startsWith('{') ? parseExact(text) : undefined
  const event = { raw, name, id, data, text: data ? undefined : (stray ?? text?.trim()) }
  message = stray = undefined
  return event
}

/** With `isEdited`, from its data. */
export function writeEvent({ raw, name, id, data }: ServerEvent, isEdited = false): string {
  if (raw !== undefined && !(isEdited && data && raw)) return raw
  return `${id ? `id: ${id}\n` : ''}${name ? `event: ${name}\n` : ''}data: ${stringifyExact(data)}\n\n`
}

/** An event of railtrace's own, in a protocol that names each by its `type`. */
export function namedEvent(data: Json): ServerEvent {
  return { name: data.type, data }
}
