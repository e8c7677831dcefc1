/** LangChain's messages as a prompt, and back. */
import {
  AIMessage,
  type BaseMessage,
  type ToolCall as LangChainCall,
} from '@langchain/core/messages'
import { MessageTexts } from '../../content/message-texts.js'
import type { ContentPart, ToolCall } from '../../content/messages.js'
import { keys } from '../../content/places.js'
import { Prompt, toMessageRole, toRole } from '../../content/prompt.js'
import { CallPlace, toToolCall } from '../../content/tool-calls.js'
import { copyJson, type Json } from '../../util/json.js'

/** Blocks and fields that repeat a reply's tool calls or text, as they were written. */
export const CALL_BLOCK =
  /^(?:(?:invalid_)?tool_(?:use|call)(?:_chunk)?|function_?call|input_json_delta)$/i
const REPEATING_FIELD = /^(?:tool_calls|function_call|parsed|output|logprobs|__raw_response)$/
const ARGS = { key: 'args', isJson: true }
const CONTENT = keys('content')

/** Rails edit copies of `given`. `write` gives the messages as they left them, and each one itself if they did not touch it. */
export function readMessages(given: readonly BaseMessage[]) {
  const prompt = new Prompt()
  const builders = given.map((message) =>
    AIMessage.isInstance(message) ? addReply(prompt, message) : addMessage(prompt, message),
  )
  function write(): BaseMessage[] {
    const changed = prompt.fields.filter(({ text, original }) => text !== original.text)
    const indexes = new Set(changed.map(({ index }) => index))
    return given.map((message, at) =>
      indexes.has(at) ? (builders[at]?.() as BaseMessage) : message,
    )
  }
  return { prompt, write }
}

function addMessage(prompt: Prompt, message: BaseMessage) {
  const { type, role: named = type, name, tool_call_id } = message as Json
  const role = toMessageRole(named)
  const content = typeof message.content === 'string' ? message.content : toBlocks(message.content)
  const copy = { content: copyJson(content), ...(role === 'user' && name && { name }) }
  const texts = new MessageTexts(toRole(role)).addContent(copy, 'content').addOthers(copy, CONTENT)
  prompt.add(texts, () => ({ role, ...(name && { name }), tool_call_id, ...copy }))
  return () => copyWith(message, copy)
}

function addReply(prompt: Prompt, message: AIMessage) {
  const copy = copyJson({
    content: withoutCallBlocks(message.content),
    calls: message.tool_calls ?? [],
    kwargs: withoutRepeats(message.additional_kwargs),
  })
  const texts = new MessageTexts('assistant').addContent(copy, 'content').addOthers(copy.kwargs)
  for (const call of copy.calls) texts.calls.push(new CallPlace(call, ARGS, call.id, call.name))
  prompt.add(texts)
  return () => rebuild(message, copy.content, copy.calls, copy.kwargs)
}

export function toBlocks(content: unknown): ContentPart[] {
  return [content ?? []]
    .flat()
    .map((block) => (typeof block === 'string' ? { type: 'text', text: block } : Object(block)))
}

export function fromLangChainCall({ id, name, args }: LangChainCall): ToolCall {
  return toToolCall(id, name, args, ARGS)
}

/** A message of the same class and ID, with these fields changed. */
function copyWith<M extends BaseMessage>(message: M, changes: object): M {
  const fields = Object.entries(message).filter(([key]) => key !== 'type' && !key.startsWith('lc_'))
  const Class = message.constructor as new (fields: object) => M
  return new Class({ ...Object.fromEntries(fields), ...changes })
}

export function withoutCallBlocks(content: unknown): string | ContentPart[] {
  if (typeof content === 'string') return content
  return toBlocks(content).filter(({ type }) => !CALL_BLOCK.test(type))
}

export function withoutRepeats(fields: object = {}) {
  return Object.fromEntries(Object.entries(fields).filter(([key]) => !REPEATING_FIELD.test(key)))
}

/** `original` with this content and these calls, and no field that repeats the old ones. */
export function rebuild(
  original: Partial<AIMessage>,
  content: string | ContentPart[],
  calls: LangChainCall[],
  kwargs = withoutRepeats(original.additional_kwargs),
): AIMessage {
  return new AIMessage({
    id: original.id,
    name: original.name,
    content,
    tool_calls: calls,
    usage_metadata: original.usage_metadata,
    additional_kwargs: kwargs,
    // With `output_version`, the constructor would take string content for a list of blocks.
    response_metadata: { ...withoutRepeats(original.response_metadata), output_version: undefined },
  })
}
