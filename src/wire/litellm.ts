/** LiteLLM hands a guardrail a flat list of texts, and takes back that list alone. */

import { MessageTexts } from '../content/message-texts.js'
import type { Message } from '../content/messages.js'
import { type Place, placeAt } from '../content/places.js'
import { Prompt } from '../content/prompt.js'
import type { GuardedCall } from '../engine/guarded-call.js'
import { groupBy } from '../util/group-by.js'
import { type Json, toList } from '../util/json.js'
import { unreadable } from '../verdict/fault.js'
import type { Piece } from './protocol.js'
import { readWholeChoice } from './protocols/chat/message.js'
import { readChatRequest } from './protocols/chat/request.js'
import { readPrompt } from './routes.js'

/**
 * `texts` after the input side. The messages say whose each text is, and one that they do not have
 * is checked as the user's.
 * @throws TypeError if a rail rewrote something that is not in `texts`.
 */
export async function checkRequestTexts(
  call: GuardedCall,
  given: readonly string[],
  structured: Json,
  callId: unknown,
): Promise<string[]> {
  const texts = [...given]
  const body = { messages: structured ?? [] }
  const prompt = readPrompt({ readRequest: readChatRequest }, body, {
    url: undefined,
    facts: call.facts,
    refusal: '',
  })
  const own = toList(body.messages).flatMap(listOwnTexts).reverse()
  const free = groupBy(own, ({ text }) => text)
  const places = texts.map((text) => free.get(text)?.pop())
  for (const at of texts.keys())
    if (!places[at]) prompt.addText(new MessageTexts('user').addContent(texts, at))
  const readRest = () =>
    JSON.stringify([[...free.values()].flat().map(({ text }) => text), listRest(body.messages)])
  const rest = readRest()
  const { block } = await call.input(prompt, { showsLookBack: true })
  if (!block && prompt.isChanged && readRest() !== rest) throw cannotGoBack()
  if (!block && callId) {
    call.turns?.keep([callId])
    // Tool-call rails judge a call by the conversation, which the webhook's second call does not have.
    if (call.engine.rails.tool_call.all.some(({ detection }) => !detection))
      call.facts.set('prompt', [callId], prompt.messages)
  }
  return texts.map((text, at) => places[at]?.text ?? text)
}

/**
 * `texts` after the output side. Each may be a choice of its own.
 * @throws TypeError if a rail rewrote a tool call.
 */
export async function checkReplyTexts(
  call: GuardedCall,
  texts: readonly string[],
  tool_calls: readonly Json[],
  callId: unknown,
): Promise<string[]> {
  await call.facts.load([['prompt', callId]])
  const prompt = new Prompt(callId ? call.facts.get<Message[]>('prompt', callId) : [])
  // LiteLLM does not say whether the provider holds earlier turns.
  prompt.continueFrom(callId ?? 'unknown')
  if (call.facts.isShared) await call.fetchFacts(prompt)
  call.values?.open(prompt)
  await call.begin(prompt)
  const { parts, block } = await call.output([
    ...texts.map((text, choice): Piece => ({ type: 'text', text, choice })),
    ...readWholeChoice({ message: { tool_calls } }),
  ])
  if (!block && parts.some(({ type, changed }) => type === 'tool_call' && changed))
    throw cannotGoBack()
  return parts.filter((part) => part.type === 'text').map(({ text }) => text)
}

const isText = (part: Json) => typeof part?.text === 'string'

function listOwnTexts(message: Json): Place[] {
  if (typeof message?.content === 'string') return [placeAt(message, 'content')]
  return toList(message?.content)
    .filter(isText)
    .map((part) => placeAt(part, 'text'))
}

/** What the messages have beside those texts, such as names, files and tool calls. */
function listRest(messages: Json): Json[] {
  return toList(messages).map((message) => ({
    ...message,
    content: toList(message?.content).filter((part) => !isText(part)),
  }))
}

function cannotGoBack(): TypeError {
  return unreadable(
    'a rail rewrote a tool call, a name or a file, and LiteLLM takes back only message texts',
  )
}
