/** The AI SDK's prompt as messages for the rails, and back. */
import { type Message, textOf } from '../../verdict/messages.js'
import type { Prompt } from './types.js'

type ToolPart = Extract<Prompt[number], { role: 'tool' }>['content'][number]
type ToolOutput = Extract<ToolPart, { type: 'tool-result' }>['output']

/** `rewritten` gives the prompt with whatever the rails have since changed in `messages`. */
export function readPrompt(prompt: Prompt): { messages: Message[]; rewritten(): Prompt } {
  const messages: Message[] = []
  /** Adds a message, and returns the way to get `original`, or its rewrite if there is one. */
  function track<T>(message: Message, original: T, rewrite: (message: Message) => T): () => T {
    const index = messages.push(message) - 1
    return () => (messages[index] === message ? original : rewrite(messages[index] as Message))
  }

  const readers = prompt.map((entry): (() => Prompt[number]) => {
    if (entry.role === 'user') {
      const message = { role: entry.role, content: entry.content }
      return track(message, entry, ({ content }) => ({ ...entry, content }) as typeof entry)
    }
    if (entry.role !== 'tool') {
      messages.push(
        entry.role === 'assistant'
          ? assistantOf(entry)
          : { role: 'system', content: entry.content },
      )
      return () => entry
    }
    const parts = entry.content.map((part): (() => ToolPart) => {
      if (part.type !== 'tool-result') return () => part
      const message: Message = {
        role: 'tool',
        tool_call_id: part.toolCallId,
        content: contentOf(part.output),
      }
      return track(message, part, (changed) => ({
        ...part,
        output: outputOf(part.output, changed),
      }))
    })
    return () => ({ ...entry, content: parts.map((read) => read()) })
  })
  return { messages, rewritten: () => readers.map((read) => read()) }
}

function assistantOf({ content }: Extract<Prompt[number], { role: 'assistant' }>): Message {
  const calls = content.filter((part) => part.type === 'tool-call')
  return {
    role: 'assistant',
    content: content.filter((part) => part.type === 'text'),
    tool_calls: calls.map(({ toolCallId: id, toolName: name, input }) => ({
      id,
      type: 'function',
      function: { name, arguments: JSON.stringify(input) ?? '' },
    })),
  }
}

function contentOf(output: ToolOutput): Message['content'] {
  if (output.type === 'text' || output.type === 'error-text' || output.type === 'content')
    return output.value
  if (output.type === 'execution-denied') return output.reason
  return JSON.stringify('value' in output ? output.value : output)
}

/** Rewritten JSON goes on as text, which is how a model reads it anyway. */
function outputOf(output: ToolOutput, message: Message): ToolOutput {
  if (output.type === 'content') return { ...output, value: message.content as typeof output.value }
  if (output.type === 'execution-denied') return { ...output, reason: textOf(message) }
  return {
    ...output,
    type: output.type.startsWith('error') ? 'error-text' : 'text',
    value: textOf(message),
  }
}
