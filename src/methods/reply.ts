/** A model's message through the chat protocol's reader, and as a result hands it back. */
import { isReasoning } from '../content/message-texts.js'
import {
  type AssistantMessage,
  type Message,
  type ToolCall,
  toAssistantMessage,
} from '../content/messages.js'
import type { CheckedReply } from '../engine/checks/check-reply.js'
import { isText } from '../engine/model/streamed-reply.js'
import type { Piece } from '../wire/protocol.js'
import { readWholeChoice } from '../wire/protocols/chat/message.js'

/** The pieces of `message`, which must be railtrace's own copy. */
export function readReply(message: Message): Piece[] {
  return readWholeChoice({ message })
}

/** Writes what the rails changed into the message. */
export function writeBack({ parts, modified }: CheckedReply<Piece['source'] & {}>): void {
  if (modified) for (const part of parts) part.source?.(part, true)
}

/**
 * `message` in a shape that can be sent back to the provider. Fields that a provider would refuse stay readable,
 * but are not enumerable: a refusal that repeats the content, and reasoning that no tool call needs.
 */
export function toResultMessage(reply: Message): AssistantMessage {
  const { content, tool_calls, refusal } = reply
  const isUnwanted = (kind: string) =>
    isReasoning(kind) && (!tool_calls?.length || kind === 'reasoning')
  const parts = typeof content === 'string' ? [] : (content ?? [])
  const said =
    typeof content === 'string'
      ? content
      : parts
          .filter(isText)
          .map(({ text }) => text)
          .join('')
  const text = said || refusal || ''
  const calls = tool_calls?.map((call): ToolCall => ({ ...call, type: call.type ?? 'function' }))
  const message = toAssistantMessage(text, calls)
  const blocks = parts.filter((part) => !isText(part) && !isUnwanted(part.type))
  if (blocks.length > 0) message.content = text ? [...blocks, { type: 'text', text }] : blocks
  for (const [key, value] of Object.entries(reply)) {
    if (key in message || key === 'tool_calls' || (value ?? null) === null) continue
    const enumerable = key === 'refusal' ? said !== '' : !isUnwanted(key)
    Object.defineProperty(message, key, { value, enumerable, writable: true, configurable: true })
  }
  return message as AssistantMessage
}
