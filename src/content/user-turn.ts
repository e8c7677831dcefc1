/** The public helpers for the user's current message. */
import { copyJson } from '../util/json.js'
import { MessageTexts } from './message-texts.js'
import { joinTextParts, type MessageInput, type ResultMessages } from './messages.js'
import { joinPlaces } from './places.js'

/** The index of the last user message that has content. */
export function currentUserTurnIndex(messages: readonly MessageInput[]): number | undefined {
  const index = messages.findLastIndex(({ role, content }) => role === 'user' && content?.length)
  return index === -1 ? undefined : index
}

/** The text of the last user message that has content, else `''`. */
export function lastUserContent(messages: readonly MessageInput[]): string {
  return joinTextParts(messages[currentUserTurnIndex(messages) ?? -1] ?? {})
}

/**
 * A new array in which the current user turn says `text`. The caller's messages are untouched.
 * @throws TypeError if no user message has content.
 */
export function rewriteUserMessage(
  messages: readonly MessageInput[],
  text: string,
): ResultMessages {
  const turn = currentUserTurnIndex(messages)
  if (turn === undefined) throw new TypeError('railtrace: there is no user message to rewrite')
  const copy = copyJson(messages[turn] as MessageInput)
  joinPlaces(new MessageTexts('user').addContent(copy, 'content').said).set(text)
  return messages.with(turn, copy) as ResultMessages
}
