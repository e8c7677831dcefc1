import type { Json } from '../../../util/json.js'
import { namedEvent, type ServerEvent } from '../../events.js'
import type { Refusal } from '../../protocol.js'
import { toRefusalItem, toRefusedResponse } from './refusal.js'

/** What the client has got of a streamed response, so that a refusal can close all that is open. */
export class SentEvents {
  /** The provider's latest account of the response. */
  response: Json
  /** The tool calls that have arrived, whether or not they have left. */
  readonly calls: Json[] = []

  readonly #request: Json
  readonly #readText: (data: Json) => string
  readonly #items = new Map<number, { item: Json; isOpen: boolean; parts: Json[] }>()
  #hasBegun = false
  #hasText = false
  #sequence = 0

  /** `readText` gives what has left of the text that an event is about. */
  constructor(request: Json, readText: (data: Json) => string) {
    this.#request = request
    this.#readText = readText
  }

  note(data: Json): void {
    const { type, item, output_index, content_index } = data
    this.#hasBegun ||= type === 'response.created'
    this.#hasText ||= type === 'response.output_text.delta' && data.delta !== ''
    this.#sequence = (data.sequence_number ?? this.#sequence) + 1
    if (item) this.#items.set(output_index, { item, isOpen: /added$/.test(type), parts: [] })
    const parts = this.#items.get(output_index)?.parts
    if (parts && /^response\.content_part\./.test(type) && content_index <= parts.length)
      parts[content_index] = data
  }

  /** Says that none of what was noted has reached the client. */
  forget(): void {
    this.#items.clear()
    this.#hasBegun = this.#hasText = false
    this.#sequence = 0
  }

  refuse(refusal: Refusal): ServerEvent[] {
    const reply = this.response && { ...this.response, output: this.calls }
    const response = toRefusedResponse(refusal, this.#request, reply)
    // Clients refuse a stream whose ID changes.
    if (this.#hasBegun && reply?.id) response.id = reply.id
    const begun = {
      ...response,
      status: 'in_progress',
      incomplete_details: null,
      output: [],
      guardrails: undefined,
    }
    const events: Json[] = this.#hasBegun ? [] : [{ type: 'response.created', response: begun }]
    const output: Json[] = []
    for (const [output_index, { item, isOpen, parts }] of this.#items) {
      const content =
        isOpen && item.type === 'message' && parts.map((data) => this.#closePart(data, events))
      output.push(isOpen ? { ...item, ...(content && { content, status: 'completed' }) } : item)
      if (isOpen)
        events.push({ type: 'response.output_item.done', output_index, item: output.at(-1) })
    }

    const text = this.#hasText ? `\n\n${refusal.text}` : refusal.text
    const item = toRefusalItem(text, this.#request)
    const [part] = item.content
    const output_index = Math.max(-1, ...this.#items.keys()) + 1
    const at = { item_id: item.id, output_index, content_index: 0 }
    events.push(
      {
        type: 'response.output_item.added',
        output_index,
        item: { ...item, status: 'in_progress', content: [] },
      },
      {
        type: 'response.content_part.added',
        ...at,
        part: { ...part, [part.refusal ? 'refusal' : 'text']: '' },
      },
      { type: `response.${part.type}.delta`, ...at, delta: text, logprobs: [] },
      ...toDone(at, part),
      { type: 'response.output_item.done', output_index, item },
      { type: `response.${response.status}`, response: { ...response, output: [...output, item] } },
    )
    return events.map((data) => namedEvent({ ...data, sequence_number: this.#sequence++ }))
  }

  #closePart(data: Json, events: Json[]): Json {
    const { type, item_id, output_index, content_index, part } = data
    if (type.endsWith('.done')) return part
    const at = { item_id, output_index, content_index }
    // The break before the refusal goes here, since some clients show only the last message.
    const delta = this.#hasText && part?.type === 'output_text' ? '\n\n' : ''
    if (delta) events.push({ type: 'response.output_text.delta', ...at, delta, logprobs: [] })
    this.#hasText &&= !delta
    const closed = {
      ...part,
      [part?.type === 'refusal' ? 'refusal' : 'text']: this.#readText(data) + delta,
    }
    events.push(...toDone(at, closed))
    return closed
  }
}

function toDone(at: object, part: Json): Json[] {
  const { type, text, refusal } = part
  return [
    { type: `response.${type}.done`, ...at, text, refusal, logprobs: [] },
    { type: 'response.content_part.done', ...at, part },
  ]
}
