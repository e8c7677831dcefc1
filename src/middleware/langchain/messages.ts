/** LangChain's messages as messages for the rails, and back. */
import {
  AIMessage,
  type BaseMessage,
  type ToolCall as LangChainCall,
} from '@langchain/core/messages'
import type { ContentPart, Message, ToolCall } from '../../content/messages.js'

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
    name,
    tool_call_id,
  } = message as BaseMessage & { role?: string; tool_call_id?: string }
  return {
    role: ROLES[role.toLowerCase()] ?? 'user',
    content: typeof content === 'string' ? content : toBlocks(content),
    ...(name && { name }),
    tool_call_id,
    tool_calls: AIMessage.isInstance(message)
      ? message.tool_calls?.map(fromLangChainCall)
      : undefined,
  }
}

export function toBlocks(content: unknown): ContentPart[] {
  return [content ?? []]
    .flat()
    .map((block) => (typeof block === 'string' ? { type: 'text', text: block } : Object(block)))
}

export function fromLangChainCall({ id = '', name, args }: LangChainCall): ToolCall {
  return { id, type: 'function', function: { name, arguments: JSON.stringify(args ?? {}) } }
}

/** A message of the same class and ID, with these fields changed. */
export function copyWith<M extends BaseMessage>(message: M, changes: object): M {
  const fields = Object.entries(message).filter(([key]) => key !== 'type' && !key.startsWith('lc_'))
  const Class = message.constructor as new (fields: object) => M
  return new Class({ ...Object.fromEntries(fields), ...changes })
}
