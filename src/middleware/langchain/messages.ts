/** LangChain's messages as messages for the rails, and back. */
import {
  AIMessage,
  type BaseMessage,
  type ToolCall as LangChainCall,
} from '@langchain/core/messages'
import type { Message, ToolCall } from '../../verdict/messages.js'

const ROLES: Record<string, Message['role']> = {
  ai: 'assistant',
  assistant: 'assistant',
  system: 'system',
  developer: 'developer',
  tool: 'tool',
  function: 'function',
}

/** A role that we do not know is checked as the user's. */
export function toMessage(message: BaseMessage): Message {
  const {
    type,
    content,
    role = type,
    tool_call_id,
  } = message as BaseMessage & { role?: string; tool_call_id?: string }
  return {
    role: ROLES[role.toLowerCase()] ?? 'user',
    content: Array.isArray(content) ? content.map(toPart) : content,
    tool_call_id,
    tool_calls: AIMessage.isInstance(message) ? message.tool_calls?.map(toToolCall) : undefined,
  }
}

function toPart(part: unknown) {
  return typeof part === 'string' ? { type: 'text', text: part } : Object(part)
}

export function toToolCall({ id = '', name, args }: LangChainCall): ToolCall {
  return { id, type: 'function', function: { name, arguments: JSON.stringify(args ?? {}) } }
}

/** A message of the same class and ID, with these fields changed. */
export function copyWith<M extends BaseMessage>(message: M, changes: object): M {
  const fields = Object.entries(message).filter(([key]) => key !== 'type' && !key.startsWith('lc_'))
  const Class = message.constructor as new (fields: object) => M
  return new Class({ ...Object.fromEntries(fields), ...changes })
}

/** Blocks and fields that repeat a reply's text or tool calls, as they were written. */
const REPEATING_BLOCK =
  /^(?:text|(?:invalid_)?tool_(?:use|call)(?:_chunk)?|function_?call|input_json_delta)$/i
const REPEATING_FIELD = /^(?:tool_calls|function_call|parsed|output|logprobs|__raw_response)$/

/** What else the model wrote: reasoning, a refusal, and tool calls that did not parse. */
export function asidesOf(message: AIMessage): string {
  const found = (message.invalid_tool_calls ?? []).map(({ args }) => args)
  JSON.stringify(
    [otherBlocks(message), withoutRepeats(message.additional_kwargs)],
    (key, value) => {
      if (
        typeof value === 'string' &&
        /^(?:text|thinking|reasoning(?:_content)?|refusal|transcript)$/.test(key)
      )
        found.push(value)
      return value
    },
  )
  return found.filter(Boolean).join('\n')
}

/** `original` with this text and these calls, and no trace of the old ones. */
export function rebuilt(
  original: AIMessage,
  text: string,
  calls: readonly LangChainCall[],
  keepAsides: boolean,
): AIMessage {
  const blocks = keepAsides ? otherBlocks(original) : []
  return new AIMessage({
    id: original.id,
    name: original.name,
    content: blocks.length > 0 ? [...blocks, ...(text ? [{ type: 'text', text }] : [])] : text,
    tool_calls: [...calls],
    usage_metadata: original.usage_metadata,
    additional_kwargs: keepAsides ? withoutRepeats(original.additional_kwargs) : {},
    // With `output_version`, the constructor would take string content for a list of blocks.
    response_metadata: { ...withoutRepeats(original.response_metadata), output_version: undefined },
  })
}

/**
 * Turns `message` into `replacement`. When a hook returns a `Command`, the agent saves and streams
 * the very object that the model returned, so that object is the one that has to change.
 */
export function overwrite(message: AIMessage, replacement: AIMessage): void {
  for (const key of Reflect.ownKeys(message)) Reflect.deleteProperty(message, key)
  Object.setPrototypeOf(message, AIMessage.prototype)
  Object.assign(message, replacement)
}

function otherBlocks({ content }: AIMessage) {
  return Array.isArray(content)
    ? content.map(toPart).filter(({ type }) => !REPEATING_BLOCK.test(type))
    : []
}

function withoutRepeats(fields: object = {}) {
  return Object.fromEntries(Object.entries(fields).filter(([key]) => !REPEATING_FIELD.test(key)))
}
