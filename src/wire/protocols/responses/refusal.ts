/**
 * A refusal as a response. Clients send its IDs back, which the provider does not know, so each can
 * be told from the provider's. The response's ID also holds that of the turn before the refused one.
 */
import { randomUUID } from 'node:crypto'
import type { Json } from '../../../util/json.js'
import type { Refusal } from '../../protocol.js'

const OWN_MESSAGE = 'msg_railtrace_'
const OWN_RESPONSE = /^resp_railtrace_[\da-f]{12}(?:_(.+))?$/s

export function isOwnMessage(item: Json): boolean {
  return String(item.id).startsWith(OWN_MESSAGE)
}

/** The provider's response that `id` follows on from. */
export function skipRefusals(id: Json): Json {
  const found = OWN_RESPONSE.exec(id)
  return found ? found[1] : id
}

export function toRefusalItem(text: string) {
  const content = [{ type: 'output_text', text, annotations: [], logprobs: [] }]
  return {
    id: OWN_MESSAGE + randomUUID().slice(-12),
    type: 'message',
    status: 'completed',
    role: 'assistant',
    content,
  }
}

export function toRefusedResponse({ text, guardrails }: Refusal, request: Json, reply?: Json) {
  const previous = skipRefusals(request.previous_response_id)
  const { id, created_at, model, usage } = reply ?? {}
  return {
    id: id ?? `resp_railtrace_${randomUUID().slice(-12)}${previous ? `_${previous}` : ''}`,
    object: 'response',
    created_at: created_at ?? Math.floor(Date.now() / 1000),
    // Agents throws on `incomplete`, and a client that expects JSON throws on a completed text.
    status: /^json/.test(request.text?.format?.type) ? 'incomplete' : 'completed',
    incomplete_details: { reason: 'content_filter' },
    error: null,
    model: model ?? request.model ?? '',
    output: [toRefusalItem(text)],
    usage: usage ?? {
      input_tokens: 0,
      input_tokens_details: { cached_tokens: 0 },
      output_tokens: 0,
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: 0,
    },
    guardrails,
  }
}
