/** A refusal as a response. */
import type { Json } from '../../../util/json.js'
import type { Refusal } from '../../protocol.js'
import { noteRefusal, toOwnMessageId } from './refused-turns.js'

const isStructured = (request: Json) => /^json/.test(request.text?.format?.type)

/** A client parses the text of a structured reply, so the protocol has another part for its refusal. */
export function toRefusalItem(text: string, request: Json) {
  const part: Json = isStructured(request)
    ? { type: 'refusal', refusal: text }
    : { type: 'output_text', text, annotations: [], logprobs: [] }
  return {
    id: toOwnMessageId(),
    type: 'message',
    status: 'completed',
    role: 'assistant',
    content: [part],
  }
}

export function toRefusedResponse(
  { text, guardrails, facts }: Refusal,
  request: Json,
  reply?: Json,
) {
  const { created_at, model, usage } = reply ?? {}
  return {
    id: noteRefusal(request, reply, text, facts),
    object: 'response',
    created_at: created_at ?? Math.floor(Date.now() / 1000),
    // Agents throws on `incomplete`, and a client that expects JSON throws on a completed text.
    status: isStructured(request) ? 'incomplete' : 'completed',
    incomplete_details: { reason: 'content_filter' },
    error: null,
    model: model ?? request.model ?? '',
    output: [toRefusalItem(text, request)],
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
