/** Checked text as span attributes. Callers ask `settings().captureContent` first. */

import { joinTextParts, type Message } from '../content/messages.js'
import { truncate } from '../util/text.js'

const MAX_TEXT = 4096
/** For a rail with a `capture` of its own, whose texts are kept to be replayed. */
export const MAX_RAIL_TEXT = 32_768
const MAX_MESSAGES_LENGTH = 32_768

export function capContent(text: string, max = MAX_TEXT): string {
  // A copy, since a slice would keep the whole text alive for as long as the span waits for export.
  return text.length > max ? structuredClone(truncate(text, max)) : text
}

/** Messages in the GenAI conventions' JSON. Past the cap the oldest go, so it stays valid JSON. */
export function messagesAttribute(messages: readonly Message[], finishReason?: string): string {
  const kept: string[] = []
  let length = 0
  for (const message of messages.toReversed()) {
    const json = JSON.stringify({
      role: message.role,
      parts: toParts(message),
      finish_reason: finishReason,
    })
    length += json.length
    if (length > MAX_MESSAGES_LENGTH) break
    kept.push(json)
  }
  return `[${kept.reverse().join(',')}]`
}

function toParts(message: Message): object[] {
  const text = capContent(joinTextParts(message))
  if (message.role === 'tool') {
    return [{ type: 'tool_call_response', id: message.tool_call_id, response: text }]
  }
  const calls = (message.tool_calls ?? []).map(({ id, function: call }) => ({
    type: 'tool_call',
    id,
    name: call.name,
    arguments: capContent(call.arguments),
  }))
  return text ? [{ type: 'text', content: text }, ...calls] : calls
}
