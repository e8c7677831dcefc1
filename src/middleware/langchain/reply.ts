/** What LangChain's handler returns as the engine's parts, and back. */
import type { AIMessage, BaseMessage } from '@langchain/core/messages'
import { findEdits, OffsetMap } from '../../content/edits.js'
import { isReasoning, MessageTexts } from '../../content/message-texts.js'
import { joinPlaces, type Place, placeAt, removeFrom, seal } from '../../content/places.js'
import { listOtherProse, listProse } from '../../content/prose.js'
import { isHosted, nameCompaction } from '../../content/provider-words.js'
import { CallPlace } from '../../content/tool-calls.js'
import type { GuardedCall } from '../../engine/guarded-call.js'
import { joinText, type Part } from '../../engine/parts.js'
import { copyJson, type Json } from '../../util/json.js'
import { CALL_BLOCK, rebuild, toBlocks, withoutRepeats } from './messages.js'

/** What the handler returns, despite its type, when the agent has a `responseFormat`. */
export interface Structured {
  structuredResponse: unknown
  messages: BaseMessage[]
}

/** A call of a tool that the provider has run. */
const HOSTED_CALL = /^(?:server|mcp)_tool_(?:use|call)$/

/** A copy of `reply`, and its parts, whose sources are their places in the copy. */
function readReply(reply: AIMessage) {
  const blocks = copyJson(toBlocks(reply.content))
  const calls = copyJson(reply.tool_calls ?? [])
  const kwargs = copyJson(withoutRepeats(reply.additional_kwargs))
  const parts: Part<Place>[] = []
  function add(type: 'text' | 'reasoning' | 'other', places: Place[]) {
    const source = joinPlaces(places)
    if (places.length > 0) parts.push({ type, text: source.text, source })
  }
  function addCall(holder: Json, key: string, hasRun = false) {
    const source = new CallPlace(holder, { key, isJson: true }, holder.id, holder.name)
    parts.push({ type: 'tool_call', call: source.call, hasRun, source })
  }
  for (const block of blocks.filter(({ type }) => !CALL_BLOCK.test(type))) {
    const texts = new MessageTexts('assistant')
    if (HOSTED_CALL.test(block.type)) addCall(block, 'args' in block ? 'args' : 'input', true)
    else texts.addPart(blocks, block)
    // What the provider has signed cannot be edited, so a rewrite leaves it out.
    for (const own of texts.providerWords) {
      const prose = listOtherProse(own)
      texts.beside.push(...(isHosted(own) ? prose : seal(prose, () => removeFrom(blocks, own))))
    }
    add(block.type === 'text' ? 'text' : 'other', texts.said)
    add(isReasoning(block.type) ? 'reasoning' : 'other', texts.beside)
  }
  for (const call of calls) addCall(call, 'args')
  for (const key in kwargs)
    add(
      isReasoning(key) || /^(?:refusal|audio)$/.test(key) ? 'reasoning' : 'other',
      listProse(kwargs, key),
    )
  for (const call of reply.invalid_tool_calls ?? [])
    add('reasoning', [placeAt({ ...call }, 'args')])
  return { blocks, calls, kwargs, parts }
}

/** The names under which the provider may hold this reply, or a part of it, for a later request. */
export function listHeld(reply: AIMessage | undefined): unknown[] {
  const id = reply?.response_metadata?.id
  return [/^resp/.test(String(id)) && id, ...toBlocks(reply?.content).map(nameCompaction)]
}

/** Returns `reply` itself if no rail changed it. */
export async function checkMessage(call: GuardedCall, reply: AIMessage): Promise<AIMessage> {
  const { blocks, calls, kwargs, parts } = readReply(reply)
  const written = new Map(blocks.map((block) => [block, block.text ?? '']))
  const checked = await call.output(parts)
  if (checked.block) return toRefusalMessage(reply, checked.block.refusal)
  if (!checked.modified) return reply

  const changed = checked.parts.filter((part) => part.changed)
  for (const part of changed)
    part.source?.set(part.type === 'tool_call' ? part.call.function.arguments : (part as Json).text)
  for (const block of blocks.filter(({ annotations }) => annotations))
    block.annotations = new OffsetMap(
      findEdits(written.get(block) as string, block.text ?? ''),
    ).move(block.annotations)
  const hasNewCalls = changed.some((part) => part.type === 'tool_call' && !part.hasRun)
  const content = blocks.filter(
    ({ type }) => !CALL_BLOCK.test(type) || !(hasNewCalls || /^invalid/.test(type)),
  )
  const isPlain =
    content.length <= 1 &&
    content.every(
      ({ type, text: _, index: __, ...more }) => type === 'text' && Object.keys(more).length === 0,
    )
  return rebuild(reply, isPlain ? joinText(checked.parts) : content, calls, kwargs)
}

/** The structured response is the reply, so output rails get it, as JSON. */
export async function checkStructured(
  call: GuardedCall,
  reply: Structured,
): Promise<Structured | AIMessage> {
  const message = reply.messages[0] as AIMessage
  const beside = readReply(message).parts.flatMap((part): Part<Place>[] => {
    if (part.type === 'text')
      return message.tool_calls?.length ? [{ type: 'reasoning', text: part.text }] : []
    return part.type === 'tool_call' && !part.hasRun ? [] : [part]
  })
  const text = JSON.stringify(reply.structuredResponse)
  const { parts, modified, block } = await call.output([{ type: 'text', text }, ...beside])
  if (block) return toRefusalMessage(message, block.refusal)
  if (!modified) return reply
  const json = joinText(parts)
  // The agent's own notes quote the response. Only rewritten input, which has an ID, stays.
  const messages = [
    rebuild(message, json, [], {}),
    ...reply.messages.slice(1).filter(({ id }) => id),
  ]
  try {
    return { structuredResponse: JSON.parse(json), messages }
  } catch {
    throw new TypeError(
      'railtrace: a rail rewrote the structured response into something that is not JSON',
    )
  }
}

export function toRefusalMessage(
  { id, name, usage_metadata, response_metadata }: AIMessage,
  content: string,
): AIMessage {
  const metadata = { ...response_metadata, finish_reason: 'content_filter' }
  return rebuild({ id, name, usage_metadata, response_metadata: metadata }, content, [])
}
