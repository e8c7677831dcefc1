/** What LangChain's handler returns as the engine's parts, and back. */

import { isDeepStrictEqual } from 'node:util'
import { AIMessage, type BaseMessage, type ToolCall } from '@langchain/core/messages'
import type { ContentPart, Message } from '../../content/messages.js'
import { readProse } from '../../content/prose.js'
import { type GuardedCall, joinText, listToolCalls, type Part } from '../../engine/guarded-call.js'
import { copyWith, fromLangChainCall, toBlocks } from './messages.js'

/** What the handler returns, despite its type, when the agent has a `responseFormat`. */
export interface Structured {
  structuredResponse: unknown
  messages: BaseMessage[]
}

/** Blocks and fields that repeat a reply's tool calls or text, as they were written. */
const CALL_BLOCK =
  /^(?:(?:invalid_)?tool_(?:use|call)(?:_chunk)?|function_?call|input_json_delta)$/i
const REPEATING_FIELD = /^(?:tool_calls|function_call|parsed|output|logprobs|__raw_response)$/
const REASONING_KEY = /^(?:text|thinking|reasoning(?:_content)?|refusal|transcript)$/

/** Returns `reply` itself if no rail changed it. */
export async function checkMessage(call: GuardedCall, reply: AIMessage): Promise<AIMessage> {
  const blocks = toBlocks(reply.content)
  const calls = reply.tool_calls ?? []
  const {
    parts,
    modified,
    block: stop,
  } = await call.output<ContentPart>([
    ...blocks.flatMap((source) =>
      source.type === 'text' ? { type: 'text' as const, text: source.text ?? '', source } : [],
    ),
    ...calls.map((each) => ({ type: 'tool_call' as const, call: fromLangChainCall(each) })),
    { type: 'reasoning', text: readReasoning(reply) },
    { type: 'other', text: readProse(blocks.map((each) => [each.annotations, each.citations])) },
  ])
  if (stop) return toRefusalMessage(reply, stop.refusal)
  if (!modified) return reply

  const hasChanged = (type: Part<unknown>['type']) =>
    parts.some((part) => part.type === type && part.changed)
  const texts = new Map(
    parts.flatMap((part) => (part.type === 'text' ? [[part.source, part]] : [])),
  )
  const content = blocks.flatMap((block) => {
    if (CALL_BLOCK.test(block.type))
      return hasChanged('tool_call') || /^invalid/.test(block.type) ? [] : block
    if (block.type !== 'text')
      return hasChanged('reasoning') && collectReasoning(block) ? [] : block
    const part = texts.get(block)
    if (part?.changed && !part.text) return []
    // Citations repeat the text, or point into it. IDs and signatures stay.
    return part?.changed || hasChanged('other')
      ? { ...keep(block, (field) => !readProse(field)), type: 'text', text: part?.text }
      : block
  })
  const checkedCalls = listToolCalls(parts).map((checked, index) => ({
    ...(calls[index] as ToolCall),
    args: JSON.parse(checked.function.arguments),
  }))
  const isPlain =
    content.length <= 1 &&
    content.every(
      ({ type, text: _, index: __, ...more }) => type === 'text' && Object.keys(more).length === 0,
    )
  return rebuild(reply, isPlain ? joinText(parts) : content, checkedCalls, !hasChanged('reasoning'))
}

/** The structured response is the reply, so output rails get it, as JSON. */
export async function checkStructured(
  call: GuardedCall,
  reply: Structured,
): Promise<Structured | AIMessage> {
  const message = reply.messages[0] as AIMessage
  const beside = [message.tool_calls?.length ? message.text : '', readReasoning(message)]
  const { parts, modified, block } = await call.output([
    { type: 'text', text: JSON.stringify(reply.structuredResponse) },
    { type: 'reasoning', text: beside.join('\n').trim() },
  ])
  if (block) return toRefusalMessage(message, block.refusal)
  if (!modified) return reply
  const json = joinText(parts)
  // The agent's own notes quote the response. Only rewritten input, which has an ID, stays.
  const messages = [
    rebuild(message, json, [], false),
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
  return rebuild({ id, name, usage_metadata, response_metadata: metadata }, content, [], false)
}

/** `original`, which the rails got as `given`, as they left it. */
export function rewriteWith(original: BaseMessage, given: Message, checked: Message): BaseMessage {
  if (isDeepStrictEqual(checked, given)) return original
  if (!AIMessage.isInstance(original))
    return copyWith(original, { content: checked.content, name: checked.name })
  const calls = (original.tool_calls ?? []).map((call, at) => ({
    ...call,
    args: JSON.parse(checked.tool_calls?.[at]?.function.arguments ?? '{}'),
  }))
  return rebuild(original, withoutCallBlocks(checked.content), calls, true)
}

/** The message that asked for `call`, with its new arguments. */
export function withToolCall(asker: AIMessage, call: ToolCall): AIMessage {
  const calls = (asker.tool_calls ?? []).map((other) => (other.id === call.id ? call : other))
  return rebuild(asker, withoutCallBlocks(asker.content), calls, true)
}

function withoutCallBlocks(content: unknown): string | ContentPart[] {
  if (typeof content === 'string') return content
  return toBlocks(content).filter(({ type }) => !CALL_BLOCK.test(type))
}

/** `original` with this content and these calls, and no field that repeats the old ones. */
function rebuild(
  original: Partial<AIMessage>,
  content: string | ContentPart[],
  calls: ToolCall[],
  keepsReasoning: boolean,
) {
  const kwargs = withoutRepeats(original.additional_kwargs)
  return new AIMessage({
    id: original.id,
    name: original.name,
    content,
    tool_calls: calls,
    usage_metadata: original.usage_metadata,
    additional_kwargs: keepsReasoning ? kwargs : keep(kwargs, (field) => !collectReasoning(field)),
    // With `output_version`, the constructor would take string content for a list of blocks.
    response_metadata: { ...withoutRepeats(original.response_metadata), output_version: undefined },
  })
}

/** What else the model wrote: reasoning, a refusal, and tool calls that did not parse. */
function readReasoning({ content, additional_kwargs, invalid_tool_calls = [] }: AIMessage): string {
  const blocks = toBlocks(content).filter(({ type }) => type !== 'text' && !CALL_BLOCK.test(type))
  const found = [
    ...invalid_tool_calls.map(({ args }) => args),
    collectReasoning([blocks, withoutRepeats(additional_kwargs)]),
  ]
  return found.filter(Boolean).join('\n')
}

function collectReasoning(from: object): string {
  const found: string[] = []
  JSON.stringify(from, (key, value) => {
    if (value && typeof value === 'string' && REASONING_KEY.test(key)) found.push(value)
    return value
  })
  return found.join('\n')
}

function withoutRepeats(fields: object = {}) {
  return Object.fromEntries(Object.entries(fields).filter(([key]) => !REPEATING_FIELD.test(key)))
}

/** The fields that pass `test`, each of which it gets as an object of its own. */
function keep(fields: object, test: (field: object) => boolean) {
  return Object.fromEntries(Object.entries(fields).filter(([key, value]) => test({ [key]: value })))
}
