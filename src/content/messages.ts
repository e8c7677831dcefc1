import type { Timing, Usage } from '../verdict/record.js'

/** One part of a message's content. A part that has `text` is a text part. */
export interface ContentPart {
  type: string
  text?: string | undefined
  // biome-ignore lint/suspicious/noExplicitAny: only `any` lets other libraries' interfaces fit
  [key: string]: any
}

/** A function call that a model asks for. `arguments` is JSON text. */
export interface ToolCall {
  id: string
  type: 'function'
  function: { name: string; arguments: string }
}

/** A chat message in OpenAI's shape. Further fields go to the model unchanged. */
export interface Message {
  role: 'system' | 'developer' | 'user' | 'assistant' | 'tool' | 'function'
  content?: string | readonly ContentPart[] | null | undefined
  name?: string | null | undefined
  tool_call_id?: string | null | undefined
  tool_calls?: readonly ToolCall[] | null | undefined
  reasoning?: unknown
  refusal?: string | null | undefined
}

/** A message as callers pass it. Those of the `openai` package fit. */
export interface MessageInput extends Omit<Message, 'tool_calls'> {
  tool_calls?: readonly (ToolCall | { id: string; type: 'custom' })[] | null | undefined
}

/** A reply, in a shape that the `openai` package takes back. */
export type AssistantMessage = Message & {
  role: 'assistant'
  content: string | null
  name?: string
  refusal?: string | null
  tool_calls?: ToolCall[]
}

/** The caller's messages as a result hands them back, for railtrace or for the `openai` package. */
export type ResultMessages = Message[] &
  (
    | AssistantMessage
    | { role: 'system'; content: string }
    | { role: 'developer'; content: string }
    | { role: 'user'; content: string | { type: 'text'; text: string }[] }
    | { role: 'tool'; content: string; tool_call_id: string }
    | { role: 'function'; content: string | null; name: string }
  )[]

/** What a model answered. */
export interface ModelReply {
  message: Message
  usage?: Usage | undefined
  id?: string | undefined
  /** The model that answered, as the provider names it. */
  model?: string | undefined
  finishReason?: string | undefined
}

/** A model's reply, and when the call ran. */
export interface TimedLLMResponse extends ModelReply, Timing {}

/** A message's text parts, joined by a newline. */
export function joinTextParts({ content }: Pick<Message, 'content'>): string {
  if (typeof content === 'string') return content
  return (content ?? [])
    .filter(isTextPart)
    .map((part) => part.text)
    .join('\n')
}

export function toAssistantMessage(text: string, toolCalls?: readonly ToolCall[] | null): Message {
  if (!toolCalls?.length) return { role: 'assistant', content: text }
  return { role: 'assistant', content: text || null, tool_calls: toolCalls }
}

// By the field, not by `type`: providers also read `input_text` and the like as text.
function isTextPart(part: ContentPart): boolean {
  return typeof part.text === 'string'
}

const PROMPT_FIELDS = ['name', 'tool_call_id', 'tool_calls', 'reasoning'] as const

/** The messages as one text for a log: `role: content` each, with a blank line between. */
export function serializePrompt(messages: readonly MessageInput[]): string {
  return messages
    .map((message) => {
      const fields = PROMPT_FIELDS.flatMap((key) => {
        const value = message[key]
        if (!value || (Array.isArray(value) && value.length === 0)) return []
        return `${key}=${typeof value === 'string' ? value : JSON.stringify(value)}`
      })
      return `${message.role}: ${joinTextParts(message)}${fields.length ? ` [${fields.join(', ')}]` : ''}`
    })
    .join('\n\n')
}
