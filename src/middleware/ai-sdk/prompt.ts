/** The AI SDK's prompt as messages for the rails, and back. */
import { type ContentPart, joinTextParts, type Message } from '../../content/messages.js'
import { parseJson } from '../../util/json.js'
import type { SdkPrompt } from './types.js'

type Assistant = Extract<SdkPrompt[number], { role: 'assistant' }>
type ToolPart = Extract<SdkPrompt[number], { role: 'tool' }>['content'][number]
type ToolOutput = Extract<ToolPart, { type: 'tool-result' }>['output']

/** The messages that the model is to get, by their index in the prompt's messages. */
type Checked = ReadonlyMap<number, Message | undefined>
type Writer<T> = (checked: Checked) => T[]

export function readSdkPrompt(prompt: SdkPrompt): {
  messages: Message[]
  rewrite(checked: Checked): SdkPrompt
} {
  const messages: Message[] = []
  /** Adds a message, and returns the way to get `original`, its rewrite, or nothing if it was left out. */
  function track<T>(message: Message, original: T, rewrite: (message: Message) => T): Writer<T> {
    const index = messages.push(message) - 1
    return (checked) => {
      const now = checked.get(index)
      return now ? [now === message ? original : rewrite(now)] : []
    }
  }

  const writers = prompt.map((entry): Writer<SdkPrompt[number]> => {
    if (entry.role === 'assistant')
      return track(toAssistant(entry), entry, (changed) => fromAssistant(entry, changed))
    if (entry.role !== 'tool') {
      const message = { role: entry.role, content: entry.content }
      return track(message, entry, ({ content }) => ({ ...entry, content }) as typeof entry)
    }
    const asker = messages.length - 1
    const parts = entry.content.map((part): Writer<ToolPart> => {
      if (part.type !== 'tool-result')
        return (checked) => (asker < 0 || checked.has(asker) ? [part] : [])
      const message: Message = {
        role: 'tool',
        tool_call_id: part.toolCallId,
        content: toContent(part.output),
      }
      return track(message, part, (changed) => ({
        ...part,
        output: toOutput(part.output, changed),
      }))
    })
    return (checked) => {
      const content = parts.flatMap((write) => write(checked))
      return content.length > 0 || parts.length === 0 ? [{ ...entry, content }] : []
    }
  })
  return { messages, rewrite: (checked) => writers.flatMap((write) => write(checked)) }
}

function toAssistant({ content }: Assistant): Message {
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

function fromAssistant(entry: Assistant, { content, tool_calls }: Message): Assistant {
  const [texts, calls] = [(content as ContentPart[]).values(), tool_calls?.values()]
  const parts = entry.content.map((part) => {
    if (part.type === 'text') return { ...part, text: texts.next().value?.text ?? '' }
    if (part.type !== 'tool-call') return part
    return { ...part, input: parseJson(calls?.next().value?.function.arguments ?? '') ?? {} }
  })
  return { ...entry, content: parts }
}

function toContent(output: ToolOutput): Message['content'] {
  if (output.type === 'text' || output.type === 'error-text' || output.type === 'content')
    return output.value
  if (output.type === 'execution-denied') return output.reason
  return JSON.stringify('value' in output ? output.value : output)
}

function toOutput(output: ToolOutput, message: Message): ToolOutput {
  if (output.type === 'content') return { ...output, value: message.content as typeof output.value }
  const text = joinTextParts(message)
  if (output.type === 'execution-denied') return { ...output, reason: text }
  try {
    if (output.type === 'json' || output.type === 'error-json')
      return { ...output, value: JSON.parse(text) }
  } catch {
    // A rewrite that is no JSON goes on as text, which is how a model reads it anyway.
  }
  return { ...output, type: output.type.startsWith('error') ? 'error-text' : 'text', value: text }
}
