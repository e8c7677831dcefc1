/** A reply in OpenAI's shape as parts, and back. Whatever no rail changes comes back as it was. */

import { type ContentPart, type Message, toAssistantMessage } from '../../content/messages.js'
import type { ModelReply } from '../../content/model-reply.js'
import { readProse } from '../../content/prose.js'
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
  const field = ['audio', 'function_call'].find((key) => message[key])
  if (field)
    throw new Fault(
      'ModelReplyError',
      `railtrace: the model answered with ${field}, which rails cannot check`,
    )
  const { usage, id, finishReason } = reply
  return {
    message: Object.assign(message, { role: 'assistant' as const }),
    usage,
    id,
    finishReason,
  }
}

export function toParts({ role: _, content, tool_calls, ...fields }: Message): ReplyPart[] {
  const blocks: readonly ContentPart[] =
    typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? [])
  const calls = (tool_calls ?? []).map((call): ReplyPart => ({ type: 'tool_call', call }))
  const text = blocks.map((block) => (isText(block) ? block.text : '')).join('')
  const isRefusal = !text && Boolean(fields.refusal)
  const rest: [string, unknown][] = [
    ...blocks
      .filter((block) => !isText(block))
      .map((block): [string, unknown] => ['content', block]),
    ...Object.entries(fields).filter(([field, value]) =>
      field === 'refusal' ? text && value : value !== null,
    ),
  ]
  return [
    isRefusal
      ? { type: 'text', text: fields.refusal as string, source: { field: 'refusal' } }
      : { type: 'text', text },
    ...calls,
    ...rest.flatMap(([field, value]): ReplyPart[] => {
      const source = { field, value }
      const kind = field === 'content' ? (value as ContentPart).type : field
      if (!REASONING.test(kind)) return [{ type: 'other', text: readProse(value), source }]
      // Providers want their reasoning back with a tool's result, but not under the name `reasoning`.
      const isWanted = calls.length > 0 && field !== 'reasoning'
      return isWanted ? [{ type: 'reasoning', text: readProse(value), source }] : []
    }),
  ]
}

export function fromParts(parts: readonly ReplyPart[]): Message {
  const text = joinText(parts)
  const message = toAssistantMessage(text, listToolCalls(parts))
  const blocks: ContentPart[] = []
  const fields: [string, unknown][] = []
  for (const part of parts) {
    const { field, value } = part.source ?? {}
    if (part.type === 'text' && field) {
      // Readable, but not enumerable: the message has its text once when a caller sends it back.
      Object.defineProperty(message, 'refusal', { value: text, writable: true, configurable: true })
    } else if (field && !part.changed) {
      if (field === 'content') blocks.push(value as ContentPart)
      else fields.push([field, value])
    } else if (field && part.type === 'reasoning' && typeof value === 'string') {
      // Reasoning in blocks is left out instead, since its signature no longer fits.
      fields.push([field, part.text])
    }
  }
  if (blocks.length > 0) message.content = text ? [...blocks, { type: 'text', text }] : blocks
  return Object.assign(message, Object.fromEntries(fields))
}

export function isText(block: ContentPart): boolean {
  return typeof block.text === 'string' && !REASONING.test(block.type)
}
