/** A refusal as a message. */
import type { Json } from '../../../util/json.js'
import type { Refusal } from '../../protocol.js'
import { noteRefusal } from './refused-turns.js'

export function isStructured({ output_config, output_format }: Json): boolean {
  return Boolean(output_config?.format ?? output_format)
}

const isClaudeCode = (headers: Headers) => headers.has('x-claude-code-session-id')

/** Claude Code shows only the text, so that has to say where it comes from. */
export function toWording({ text, guardrails, headers }: Refusal): string {
  return isClaudeCode(headers) ? `[Stopped by the guardrail "${guardrails.rail}"]\n\n${text}` : text
}

/** These clients take the stop reason `refusal` for the model's own, and ask again by themselves. */
function asksAgain(headers: Headers): boolean {
  return isClaudeCode(headers) || /fallback-refusal/.test(headers.get('x-stainless-helper') ?? '')
}

export function toRefusedMessage(refusal: Refusal, request: Json, reply?: Json) {
  const { guardrails, headers, facts } = refusal
  const text = toWording(refusal)
  return {
    id: noteRefusal(request, reply, text, facts),
    type: 'message',
    role: 'assistant',
    model: reply?.model ?? request.model,
    // A client parses the text of a structured reply, so such a refusal has its wording in `stop_details` alone.
    content: isStructured(request) ? [] : [{ type: 'text', text }],
    stop_reason: asksAgain(headers) ? 'end_turn' : 'refusal',
    stop_details: { type: 'refusal', category: null, explanation: text },
    stop_sequence: null,
    usage: reply?.usage ?? { input_tokens: 0, output_tokens: 0 },
    guardrails,
  }
}
