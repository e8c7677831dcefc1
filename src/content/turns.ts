/** How a conversation divides into turns. */
import { joinTextParts, type Message } from './messages.js'
import { toRole } from './prompt.js'

/** Whether a message is one that a model is to answer: a user's, or a tool's result. */
function asksModel({ role }: Message): boolean {
  return role === 'user' || toRole(role) === 'tool'
}

/**
 * Where the turn begins that holds the last message to pass `test`. An assistant message after it
 * is a reply or a prefill, and must not hide the turn from its rails.
 */
export function findTurn(messages: readonly Message[], test = asksModel): number {
  let start = messages.findLastIndex(test)
  while (start > 0 && messages[start - 1]?.role !== 'assistant') start--
  return Math.max(start, 0)
}

/** The places of the messages that one of `refusals` answered: all since the model's answer before it. */
export function findRefused(
  messages: readonly Message[],
  refusals: readonly string[],
): Set<number> {
  let wordings: string[] | undefined
  const refused = new Set<number>()
  let isRefused = false
  for (let index = messages.findLastIndex(asksModel); index >= 0; index--) {
    const message = messages[index] as Message
    if (message.role === 'assistant') {
      // In a stream, the refusal follows the text that had passed.
      const text = normalize(joinTextParts(message) || message.refusal || '')
      wordings ??= refusals.map(normalize).filter(Boolean)
      isRefused = wordings.some((wording) => text.endsWith(wording))
    } else if (isRefused && asksModel(message)) refused.add(index)
  }
  return refused
}

/** Puts the start of a paragraph before `text`, so that only a whole paragraph can match at an end. */
function normalize(text: string): string {
  const trimmed = text.trim().replaceAll('\r\n', '\n')
  return trimmed && `\n\n${trimmed}`
}
