import type { ContentPart, Message, ToolCall } from '../../content/messages.js'
import type { ModelReply } from '../../content/model-reply.js'
import { validate } from '../../util/validate.js'
import { deltaSchema } from '../schemas.js'
import { mergeDelta } from './merge-delta.js'
import { isText, parseReply, type ReplyPart, toParts } from './reply.js'

interface Listener {
  readonly keepsText: boolean
  onEnd(reply: ModelReply): void
  onError(error: unknown): void
}

type CallPiece = NonNullable<ReturnType<typeof deltaSchema.parse>['toolCalls']>[number]

/** A streamed reply. It hands on the text, and gathers the rest into what the whole reply would hold. */
export class StreamedReply {
  readonly facts: Omit<ModelReply, 'message'> = {}
  /** Whether the text is the model's `refusal`. */
  isRefusal = false

  readonly #deltas: AsyncIterable<unknown>
  readonly #listener: Listener | undefined
  readonly #calls: ToolCall[] = []
  readonly #callAt = new Map<number | undefined, ToolCall>()
  readonly #fields: Partial<Message> = {}

  constructor(deltas: AsyncIterable<unknown>, listener?: Listener) {
    this.#deltas = deltas
    this.#listener = listener
  }

  /** `onAnswer` is called when the first delta has come, whatever it holds. */
  async *parts(onAnswer?: () => void): AsyncGenerator<ReplyPart> {
    let kept = ''
    let [answered, hasText] = [false, false]
    let rest: Message
    try {
      for await (const delta of this.#deltas) {
        if (!answered) onAnswer?.()
        answered = true
        const text = typeof delta === 'string' ? delta : this.#gather(delta)
        if (!text) continue
        hasText = true
        if (this.#listener?.keepsText) kept += text
        yield { type: 'text', text }
      }
      rest = parseReply({
        message: { role: 'assistant', ...this.#fields, tool_calls: this.#calls },
      }).message
    } catch (error) {
      this.#listener?.onError(error)
      throw error
    }
    this.#listener?.onEnd({ ...this.facts, message: { ...rest, content: kept } })
    this.isRefusal = !hasText && Boolean(rest.refusal)
    // The text has left already. A stand-in tells `toParts` that there was some.
    const content = [
      ...(hasText ? [{ type: 'text', text: ' ' }] : []),
      ...((rest.content ?? []) as ContentPart[]),
    ]
    yield* toParts({ ...rest, content }).slice(this.isRefusal ? 0 : 1)
  }

  #gather(value: unknown): string {
    const delta = validate(deltaSchema, value, 'a piece of the streamed reply')
    for (const piece of delta.toolCalls ?? []) this.#gatherCall(piece)
    if (delta.id) this.facts.id = delta.id
    if (delta.finishReason) this.facts.finishReason = delta.finishReason
    if (delta.usage) this.facts.usage = delta.usage
    if (!delta.fields) return delta.text ?? ''

    const { content, ...fields } = delta.fields
    const blocks = typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? [])
    const others = blocks.filter((block) => !isText(block))
    mergeDelta(this.#fields, others.length > 0 ? { ...fields, content: others } : fields)
    return (delta.text ?? '') + blocks.map((block) => (isText(block) ? block.text : '')).join('')
  }

  #gatherCall({ index, id, type: _, function: piece, ...fields }: CallPiece): void {
    const { name, arguments: json, ...more } = piece ?? {}
    const byId = index === null || index === undefined
    let call =
      (byId && id && this.#calls.findLast((known) => known.id === id)) ||
      this.#callAt.get(index ?? undefined)
    if (!call || startsNewCall(call, id, name, json)) {
      call = { id: '', type: 'function', function: { name: '', arguments: '' } }
      this.#calls.push(call)
    }
    this.#callAt.set(index ?? undefined, call)
    call.id ||= id ?? ''
    call.function.name ||= name ?? ''
    call.function.arguments += json ?? ''
    mergeDelta(call, { ...fields, function: more })
  }
}

/**
 * Some providers give every call the same index or none, and some the same ID or none. Others repeat
 * the name in every piece. So a name starts a new call only once the last one's arguments are whole.
 */
function startsNewCall(
  call: ToolCall,
  id?: string | null,
  name?: string | null,
  json?: string | null,
): boolean {
  if (id && call.id && id !== call.id) return true
  if (!name || !call.function.name) return false
  if (name !== call.function.name) return true
  if (!/^\s*(?:\{|$)/.test(json ?? '') || !call.function.arguments.trimEnd().endsWith('}'))
    return false
  try {
    JSON.parse(call.function.arguments)
    return Boolean(json) || id !== undefined
  } catch {
    return false
  }
}
