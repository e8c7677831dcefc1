/** A model's message as parts, and back. Whatever no rail changes comes back as it was. */
import { findEdits, moveOffsets } from '../../content/edits.js'
import { type ContentPart, type Message, toAssistantMessage } from '../../content/messages.js'
import type { ModelReply } from '../../content/model-reply.js'
import { isBlank, readProse } from '../../content/prose.js'
import { validate } from '../../util/validate.js'
import { Fault } from '../../verdict/fault.js'
import { joinText, listToolCalls, type Part } from '../parts.js'
import { replyMessageSchema } from '../schemas.js'

/** A field of the message, or a block of its content. */
export type ReplyPart = Part<{ field: string; value?: unknown }>

const REASONING = /reasoning|thinking/

/** @throws if the reply holds something that rails cannot check. */
export function parseReply(reply: ModelReply): ModelReply {
  const message = validate(replyMessageSchema, reply?.message, "the model's message")
  const field = ['audio', 'function_call'].find((key) => !isBlank(message[key]))
  if (field)
    throw new Fault(
      'ModelReplyError',
      `railtrace: the model answered with ${field}, which rails cannot check`,
    )
  const { usage, id, model, finishReason, raw } = reply
  message.role = 'assistant'
  return { message: message as unknown as Message, usage, id, model, finishReason, raw }
}

/** Providers want their reasoning back with a tool's result, but not under the name `reasoning`. */
export function isUnwanted(kind: string, { tool_calls }: Message): boolean {
  return REASONING.test(kind) && (!tool_calls?.length || kind === 'reasoning')
}

/** `hasText` says that text of this message has been streamed. */
export function toParts(message: Message, hasText = false): ReplyPart[] {
  const { role: _, content, tool_calls, refusal, ...fields } = message
  const blocks: readonly ContentPart[] = typeof content === 'string' ? [] : (content ?? [])
  const texts = blocks.filter(isText).map((block) => block.text)
  const text = typeof content === 'string' ? content : texts.join('')
  const isRefusal = refusal && !text && !hasText
  const parts: ReplyPart[] = [
    isRefusal
      ? { type: 'text', text: refusal, source: { field: 'refusal' } }
      : { type: 'text', text },
  ]
  for (const call of tool_calls ?? []) parts.push({ type: 'tool_call', call })
  for (const block of blocks)
    if (!isText(block) && !isUnwanted(block.type, message))
      parts.push(toFieldPart('content', block, block.type))
  if (refusal && !isRefusal) parts.push(toFieldPart('refusal', refusal))
  for (const [field, value] of Object.entries(fields))
    if (value !== null && !isUnwanted(field, message)) parts.push(toFieldPart(field, value))
  return parts
}

export function toFieldPart(field: string, value: unknown, kind = field): ReplyPart {
  const type = REASONING.test(kind) ? 'reasoning' : 'other'
  return { type, text: readProse(value), source: { field, value } }
}

/** A field's value after the rails. Only plain reasoning is rewritten, since a signature would no longer fit. */
export function fromFieldPart(part: ReplyPart): unknown {
  const value = part.source?.value
  if (!part.changed) return value
  return part.type === 'reasoning' && typeof value === 'string' ? part.text : undefined
}

/** `written` is the text as the model wrote it, which its citations point into. */
export function fromParts(parts: readonly ReplyPart[], written: string): Message {
  const text = joinText(parts)
  const message = toAssistantMessage(text, listToolCalls(parts))
  const blocks: ContentPart[] = []
  const fields: [string, unknown][] = []
  for (const part of parts) {
    const field = part.source?.field
    const value = fromFieldPart(part)
    if (part.type === 'text' && field) {
      // Readable, but not enumerable: the message has its text once when a caller sends it back.
      Object.defineProperty(message, 'refusal', { value: text, writable: true, configurable: true })
    } else if (!field || value === undefined) continue
    else if (field === 'content') blocks.push(value as ContentPart)
    else if (field !== 'annotations') fields.push([field, value])
    else fields.push([field, moveOffsets(value, findEdits(written, text))])
  }
  if (blocks.length > 0) message.content = text ? [...blocks, { type: 'text', text }] : blocks
  return fields.length > 0 ? Object.assign(message, Object.fromEntries(fields)) : message
}

export function isText({ type, text }: ContentPart): boolean {
  return type === 'text' || (typeof text === 'string' && !REASONING.test(type))
}
