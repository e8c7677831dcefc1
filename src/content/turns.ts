/** How a conversation divides into turns. */

import { RAIL_TYPES, type RailType } from '../verdict/outcome.js'
import { readMessage } from './message-text.js'
import { joinTextParts, type Message } from './messages.js'

/** The type of rail that checks what is sent to a model under this role. */
export function toRailType(role: Message['role']): 'input' | 'tool_result' | undefined {
  if (role === 'user') return 'input'
  return role === 'tool' || role === 'function' ? 'tool_result' : undefined
}

export function listRailTypes({ role }: Message): RailType[] {
  if (role === 'assistant') return ['tool_call', 'output']
  const type = toRailType(role)
  return type ? [type] : []
}

/** The types among `asked` that have something to check. By default, those of the last message. */
export function selectRailTypes(
  messages: readonly Message[],
  asked: readonly RailType[] | undefined,
  listTypes: (message: Message) => RailType[],
) {
  const present = new Set((asked ? messages : messages.slice(-1)).flatMap(listTypes))
  return RAIL_TYPES.filter((type) => present.has(type) && (!asked || asked.includes(type)))
}

/**
 * Where the turn begins that holds the last message to pass `test`. An assistant message after it
 * is a reply or a prefill, and must not hide the turn from its rails.
 */
export function findTurn(
  messages: readonly Message[],
  test: (message: Message) => unknown = ({ role }) => toRailType(role),
): number {
  let start = messages.findLastIndex(test)
  while (start > 0 && messages[start - 1]?.role !== 'assistant') start--
  return Math.max(start, 0)
}

/** The last user message that says something, else the length of the conversation. */
export function findLastUserText(messages: readonly Message[]): number {
  const index = messages.findLastIndex(
    (message) => message.role === 'user' && /[^\s\p{Cf}]/u.test(readMessage(message)),
  )
  return index === -1 ? messages.length : index
}

/**
 * The positions of the messages that are no part of a refused turn. Such a turn is all that lies
 * between the model's last answer and one of `refusals`, but for system messages.
 */
export function findUnrefused(messages: readonly Message[], refusals: readonly string[]): number[] {
  let wordings: string[] | undefined
  const lastAsked = messages.findLastIndex(({ role }) => toRailType(role))
  const kept: number[] = []
  let inRefusedTurn = false
  for (let index = messages.length - 1; index >= 0; index--) {
    const message = messages[index] as Message
    if (message.role === 'assistant' && !message.tool_calls?.length && index < lastAsked) {
      // In a stream, the refusal follows the text that had passed.
      const text = normalize(joinTextParts(message))
      wordings ??= refusals.map(normalize).filter(Boolean)
      inRefusedTurn = wordings.some((wording) => text.endsWith(wording))
    }
    if (!inRefusedTurn || message.role === 'system' || message.role === 'developer')
      kept.push(index)
  }
  return kept.reverse()
}

/** Puts the start of a paragraph before `text`, so that only a whole paragraph can match at an end. */
function normalize(text: string): string {
  const trimmed = text.trim().replaceAll('\r\n', '\n')
  return trimmed && `\n\n${trimmed}`
}
