import { mergeDelta } from '../../content/merge-delta.js'
import { isReasoning } from '../../content/message-texts.js'
import type { ContentPart, Message, ModelReply } from '../../content/messages.js'
import { StreamedCalls } from '../../content/streamed-calls.js'
import { validate } from '../../util/validate.js'
import { deltaSchema } from '../schemas.js'
import { assertFinished, parseReply } from './call.js'

/** Gathers a model's deltas into what the whole reply would hold. */
export class StreamedReply {
  readonly #facts: Omit<ModelReply, 'message'> = {}
  readonly #calls = new StreamedCalls()
  readonly #fields: Partial<Message> = {}

  /** Returns the delta's text, which is not kept. */
  add(value: unknown): string {
    if (typeof value === 'string') return value
    const delta = validate(deltaSchema, value, 'a piece of the streamed reply')
    for (const piece of delta.toolCalls ?? []) this.#calls.add(piece)
    if (delta.id) this.#facts.id = delta.id
    if (delta.model) this.#facts.model = delta.model
    if (delta.finishReason) this.#facts.finishReason = delta.finishReason
    assertFinished(delta)
    if (delta.usage) this.#facts.usage = delta.usage
    if (!delta.fields) return delta.text ?? ''

    const { content, ...fields } = delta.fields
    const blocks = typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? [])
    const others = (blocks as ContentPart[]).filter((block) => !isText(block))
    mergeDelta(this.#fields, others.length > 0 ? { ...fields, content: others } : fields)
    const texts = (blocks as ContentPart[]).filter(isText).map(({ text }) => text)
    return (delta.text ?? '') + texts.join('')
  }

  /** The reply, without its text. */
  end(): ModelReply {
    const message = { role: 'assistant', ...this.#fields, tool_calls: this.#calls.calls } as const
    return parseReply({ message, ...this.#facts })
  }
}

export function isText({ type, text }: ContentPart): boolean {
  return type === 'text' || (typeof text === 'string' && !isReasoning(type))
}
