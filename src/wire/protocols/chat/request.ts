import { MessageTexts } from '../../../content/message-texts.js'
import type { Message } from '../../../content/messages.js'
import { keys, placeAt } from '../../../content/places.js'
import { type Prompt, toMessageRole, toRole } from '../../../content/prompt.js'
import { isBlank } from '../../../content/prose.js'
import { CallPlace } from '../../../content/tool-calls.js'
import { isRecord, type Json, toList } from '../../../util/json.js'
import { unreadable } from '../../../verdict/fault.js'
import { assertContent, assertOneSpelling, readSettings, toRecords } from '../../requests.js'
import { findArguments, listCalls } from './message.js'

const REQUEST = keys('messages prediction model seed')
const EMBEDDINGS = keys('input model')
const MESSAGE = keys('role content tool_call_id')
const NAMED = new Set([...MESSAGE, 'name'])
const REPLY = keys('role content name refusal tool_calls function_call audio')
const CALL = keys('function custom')
const ARGUMENTS = keys('name arguments input')
/** Where other formats keep what this one has in `content` and `tool_calls`. Some servers read keys in any letter case. */
const FOREIGN_FIELD = /^(?:parts|text|output|function_call|audio|content)$/i

export function readChatRequest(body: Json, prompt: Prompt): void {
  assertOneSpelling(body, 'messages', 'prediction')
  toRecords(body.messages, 'messages').forEach((message, at) => {
    assertContent(message.content, `messages[${at}].content`)
    if (message.tool_calls) toRecords(message.tool_calls, `messages[${at}].tool_calls`)
    readMessage(message, prompt)
  })
  readParams(body, prompt)
}

/** All of a request but its messages. */
export function readParams(body: Json, prompt: Prompt): void {
  if (isRecord(body.prediction))
    prompt.addText(new MessageTexts('user').addContent(body.prediction, 'content'))
  readSettings(body, REQUEST, prompt)
}

export function readMessage(message: Json, prompt: Prompt): void {
  assertOneSpelling(message, 'role', 'name')
  const role = toMessageRole(message.role)
  const texts = new MessageTexts(toRole(role)).addContent(message, 'content')
  if (role === 'assistant') readReply(message, texts)
  else texts.addOthers(message, role === 'user' ? MESSAGE : NAMED)
  if (texts.role === 'user' || texts.role === 'tool') assertOwnFormat(message, texts)
  const isPlain = role === message.role && toList(message.tool_calls).every(isPlainCall)
  prompt.add(texts, (): Message => {
    if (isPlain) return message
    const tool_calls = message.tool_calls && texts.calls.map(({ call }) => call)
    return { ...message, role, ...(tool_calls && { tool_calls }) }
  })
}

function readReply(message: Json, texts: MessageTexts): void {
  if (typeof message.refusal === 'string') texts.said.push(placeAt(message, 'refusal'))
  for (const call of listCalls(message)) {
    const { holder, where } = findArguments(call)
    texts.calls.push(new CallPlace(holder, where, call.id, holder.name))
    texts.addOthers(call, CALL).addOthers(holder, ARGUMENTS)
  }
  texts.addOthers(message, REPLY)
}

function isPlainCall(call: Json): boolean {
  return typeof call?.id === 'string' && typeof call.function?.arguments === 'string'
}

function assertOwnFormat(message: Json, texts: MessageTexts): void {
  for (const key in message) {
    if (key === 'content' || !FOREIGN_FIELD.test(key) || isBlank(message[key])) continue
    texts.misplaced = unreadable(
      `rails cannot read a message's "${key}": use content and tool_calls`,
    )
  }
}

export function readEmbeddings(body: Json, prompt: Prompt): void {
  const [holder, places] = Array.isArray(body.input)
    ? [body.input, [...body.input.keys()]]
    : [body, ['input']]
  if (places.length === 0 || places.some((at) => typeof holder[at] !== 'string'))
    throw unreadable('rails cannot read an input of tokens: send text')
  for (const at of places) prompt.addText(new MessageTexts('user').addContent(holder, at))
  readSettings(body, EMBEDDINGS, prompt)
}
