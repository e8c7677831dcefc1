/** Server-sent events that keep the text in which they came, so that one which is not edited leaves as it was. */
import { createParser, type EventSourceMessage } from 'eventsource-parser'
import { parseExact, stringifyExact } from '../content/exact-json.js'
import type { Json } from '../util/json.js'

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
export const DONE: ServerEvent = { raw: 'data: [DONE]\n\n', text: '[DONE]' }

/** A blank line. A `\r` at the end may be half of `\r\n`. */
const EVENT_END = /(?:\r\n|\n|\r(?!\n))(?:\r\n|\n|\r(?!\n|$))/g

/** The events of a body, in lists of those that arrived together. */
export async function* readEvents(body: AsyncIterable<Uint8Array>): AsyncGenerator<ServerEvent[]> {
  let message: EventSourceMessage | undefined
  let stray: string | undefined
  const parser = createParser({
    onEvent: (event) => void (message = event),
    onError: ({ line }) => void (stray = `${stray ?? ''}${line}\n`),
  })
  function parse(raw: string): ServerEvent {
    message = stray = undefined
    parser.feed(raw.endsWith('\n\n') ? raw : `${raw}\n\n\n`)
    const { event: name, id, data: text } = message ?? ({} as Partial<EventSourceMessage>)
    const data = text?.trimStart().startsWith('{') ? parseExact(text) : undefined
    return { raw, name, id, data, text: data ? undefined : (stray ?? text?.trim()) }
  }

  const decoder = new TextDecoder()
  // Only the end of an unfinished event is searched again, so a long one costs no more than its length.
  let [head, rest] = ['', '']
  for await (const bytes of body) {
    const text = rest + decoder.decode(bytes, { stream: true })
    const events: ServerEvent[] = []
    let done = 0
    for (const { index, 0: blank } of text.matchAll(EVENT_END)) {
      events.push(parse(head + text.slice(done, (done = index + blank.length))))
      head = ''
    }
    const kept = Math.max(done, text.length - 3)
    head += text.slice(done, kept)
    rest = text.slice(kept)
    if (events.length > 0) yield events
  }
  if (head + rest) yield [parse(head + rest)]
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
