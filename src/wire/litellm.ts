/** LiteLLM hands a guardrail a flat list of texts, and takes back that list alone. */
import { mapMessage } from '../content/message-text.js'
import type { Message } from '../content/messages.js'
import { listTexts } from '../content/prose.js'
import type { GuardedCall } from '../engine/guarded-call.js'
import { type Json, toList } from '../util/json.js'
import { unreadable } from '../verdict/fault.js'
import { callAt } from './pieces.js'
import type { Piece } from './protocol.js'
import { chat } from './protocols/chat/index.js'
import { findArguments } from './protocols/chat/message.js'
import { readPrompt } from './read-prompt.js'

/** Stands for each text of a refused turn, whose messages cannot be taken out. */
const LEFT_OUT = '[REMOVED]'

/** One of a message's texts, and its place in LiteLLM's list if it has one. */
interface Slot {
  readonly text: string
  at?: number
}

/**
 * `texts` after the input side. The messages say whose each text is, and one that they do not have
 * is checked as the user's.
 * @throws TypeError if a rail rewrote something that is not in `texts`.
 */
export async function checkRequestTexts(
  call: GuardedCall,
  texts: readonly string[],
  structured: Json,
): Promise<string[]> {
  const body = { messages: structured ?? [] }
  const { messages } = readPrompt(call.engine, { protocol: chat, body })
  const slots = messages.map((message) => listOwnTexts(message).map((text): Slot => ({ text })))
  const loose = placeTexts(texts, slots.flat())
  const checked = await call.input(messages, {
    texts: loose.map((at) => texts[at] as string),
    looksBack: true,
  })
  const written = [...texts]
  if (checked.block) return written

  for (const [index, at] of loose.entries()) written[at] = checked.texts[index] as string
  const kept = new Map(checked.positions.map((position, at) => [position, checked.messages[at]]))
  for (const [position, own] of slots.entries()) {
    const [before, after] = [messages[position] as Message, kept.get(position)]
    if (after === before) continue
    if (after && readRest(after) !== readRest(before)) throw cannotGoBack()
    const rewrites = after ? listOwnTexts(after) : own.map(() => LEFT_OUT)
    for (const [index, { text, at }] of own.entries()) {
      const rewrite = rewrites[index] ?? ''
      if (at !== undefined) written[at] = rewrite
      else if (after && rewrite !== text) throw cannotGoBack()
    }
  }
  return written
}

/**
 * `texts` after the output side. Each may be a choice of its own.
 * @throws TypeError if a rail rewrote a tool call.
 */
export async function checkReplyTexts(
  call: GuardedCall,
  texts: readonly string[],
  toolCalls: readonly Json[],
): Promise<string[]> {
  await call.check([], [])
  const { parts, block } = await call.output([
    ...texts.map((text, choice): Piece => ({ type: 'text', text, choice })),
    ...toolCalls.map((toolCall) => {
      const { holder, where } = findArguments(toolCall)
      return callAt(holder, where, toolCall.id, holder.name)
    }),
  ])
  if (!block && parts.some(({ type, changed }) => type === 'tool_call' && changed))
    throw cannotGoBack()
  return parts.filter((part) => part.type === 'text').map(({ text }) => text)
}

/** Gives each text the first free slot that has it. Returns the places of those that found none. */
function placeTexts(texts: readonly string[], slots: readonly Slot[]): number[] {
  const free = new Map<string, Slot[]>(slots.map(({ text }) => [text, []]))
  for (const slot of slots.toReversed()) free.get(slot.text)?.push(slot)
  return texts.flatMap((text, at) => {
    const slot = free.get(text)?.pop()
    if (slot) slot.at = at
    return slot ? [] : at
  })
}

function listOwnTexts({ content }: Message): string[] {
  if (typeof content === 'string') return [content]
  return toList(content).flatMap(({ text }) => (typeof text === 'string' ? text : []))
}

/** What rails can rewrite in a message beside those texts, such as a name or a file. */
function readRest(message: Message): string {
  const content = toList(message.content).filter(({ text }) => typeof text !== 'string')
  return listTexts((map) => mapMessage({ ...message, content }, map)).join('\n')
}

function cannotGoBack(): TypeError {
  return unreadable(
    'a rail rewrote a tool call, a name or a file, and LiteLLM takes back only message texts',
  )
}
