/** The fields of a choice, which a whole reply has in its `message` and a stream in each `delta`. */
import { isReasoning } from '../../../content/message-texts.js'
import { keys, removeFrom } from '../../../content/places.js'
import { isBlank, listProse } from '../../../content/prose.js'
import { type Arguments, JSON_ARGUMENTS } from '../../../content/tool-calls.js'
import { isRecord, type Json, toList } from '../../../util/json.js'
import { callAt, fieldOf, onLeaving, othersIn, proseAt, sealed, textAt } from '../../pieces.js'
import type { Piece } from '../../protocol.js'
import { Rewrite } from '../../rewrites.js'

const REPLY = keys(
  'id object created model choices usage system_fingerprint service_tier provider obfuscation moderation prompt_filter_results error',
)
const CHOICE = keys(
  'index message delta finish_reason logprobs content_filter_results content_filter_result error',
)
const MESSAGE = keys('role channel content refusal tool_calls function_call audio')
const TEXT = keys('text')
const FREE_TEXT: Arguments = { key: 'input', isJson: false }

/** Where a tool call, or a piece of one, has its name and arguments. */
export function findArguments(call: Json) {
  const isCustom = call.type === 'custom' || (!call.function && call.custom)
  return {
    holder: Object(call[isCustom ? 'custom' : 'function']),
    where: isCustom ? FREE_TEXT : JSON_ARGUMENTS,
  }
}

/** What a reply or a chunk has beside its choices. */
export function readEnvelope(reply: Json): Piece[] {
  return othersIn(reply, REPLY)
}

/** A message's tool calls, also one in the form that `functions` has. */
export function listCalls({ tool_calls, function_call }: Json): Json[] {
  const old = isBlank(function_call) ? [] : [{ index: -1, function: function_call }]
  return [...toList(tool_calls).filter(isRecord), ...old]
}

export function readWholeChoice(choice: Json, index = 0): Piece[] {
  const content = new Rewrite()
  const calls = listCalls(choice.message ?? {}).map((call) => {
    const { holder, where } = findArguments(call)
    return callAt(holder, where, call.id, holder.name)
  })
  const follow = onLeaving((modified) => modified && followRewrite(choice, content))
  return [...readChoice(choice, index, content, false), ...calls, follow]
}

/** All of a choice but its tool calls. In a stream, each field of reasoning is a block. */
export function readChoice(choice: Json, index: number, content: Rewrite, isStream: boolean) {
  const pieces: Piece[] = []
  const block = (name: string) => (isStream ? `${index} ${name}` : undefined)
  const where = { choice: index, block: 'content' }
  const [own, other] = isStream ? ['delta', 'message'] : ['message', 'delta']
  const message = isRecord(choice[own]) ? choice[own] : {}
  for (const key in message) {
    const value = message[key]
    if (MESSAGE.has(key) || !value) continue
    // Clients join the strings of any field, so a match could lie across two chunks.
    const isPiecewise = isStream && typeof value === 'string' && listProse(message, key).length > 0
    if (!isPiecewise && !isReasoning(key)) pieces.push(...fieldOf(message, key))
    else if (!Array.isArray(value)) pieces.push(...proseAt(message, key, 'reasoning', block(key)))
    else for (const item of value) pieces.push(...readReasoning(message, key, item, block(key)))
  }
  if (!Array.isArray(message.content))
    pieces.push(...textAt(message, 'content', where).map(content.follow))
  for (const [at, part] of toList(message.content).entries()) {
    if (isReasoning(part?.type))
      pieces.push(...readReasoning(message, 'content', part, block('content')))
    else if (typeof part?.text !== 'string') pieces.push(...proseAt(message.content, at))
    else pieces.push(...textAt(part, 'text', where).map(content.follow), ...othersIn(part, TEXT))
  }
  if (message.refusal)
    pieces.push(...textAt(message, 'refusal', { choice: index, block: 'refusal' }))
  if (isRecord(message.audio))
    pieces.push(...proseAt(message.audio, 'transcript', 'reasoning', block('audio')))
  if (choice[other]) pieces.push(...proseAt(choice, other))
  return pieces.concat(othersIn(choice, CHOICE))
}

/** An item of `holder[key]`. A stream gives the signature last, so there any of the details may turn out to be signed. */
function readReasoning(holder: Json, key: string, item: Json, block: unknown): Piece[] {
  const maySign = item?.signature || (block !== undefined && key !== 'content')
  if (!maySign) return proseAt(holder[key], holder[key].indexOf(item), 'reasoning', block)
  return /encrypted|redacted/.test(item?.type)
    ? []
    : [
        sealed(
          item,
          block,
          () => true,
          () => removeFrom(holder[key], item),
        ),
      ]
}

/** After a rewrite: log probabilities and audio spell out the old text, and offsets point into it. */
export function followRewrite(choice: Json, content: Rewrite): void {
  const message = choice.message ?? choice.delta
  choice.logprobs &&= null
  choice.content_filter_offsets &&= content.move(choice.content_filter_offsets)
  if (!isBlank(message?.annotations)) message.annotations = content.move(message.annotations)
  if (message?.audio?.data) message.audio.data = ''
}
