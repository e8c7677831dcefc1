/** The output leg over a streamed reply of the AI SDK. */
import type { Exchange } from '../../engine/exchange.js'
import { toolCallLeg } from '../../engine/legs.js'
import { assistantMessage } from '../../engine/model-call.js'
import { TextGuard } from '../../engine/streaming/windows.js'
import type { Message } from '../../verdict/messages.js'
import { toolCallsOf, withToolCalls } from './reply.js'
import type { StreamPart } from './types.js'

type Finish = Extract<StreamPart, { type: 'finish' }>

/** These hold nothing that the model wrote. */
const HARMLESS = new Set(['stream-start', 'response-metadata', 'ping'])
/** These repeat, unchecked, what also comes in another part. */
const REPEATS = new Set(['raw', 'tool-input-start', 'tool-input-delta', 'tool-input-end'])

/**
 * Text and reasoning leave window by window. Everything else waits until the reply has passed,
 * above all `finish`, since the SDK starts the tools when it sees that.
 */
export class PartGuard {
  /** The provider's own last part, for its usage. */
  finish: Finish | undefined

  readonly #exchange: Exchange
  readonly #prompt: readonly Message[]
  /** One for all text blocks, which a reader joins: a match could lie across two. */
  readonly #text: TextGuard
  readonly #reasoning = new Map<string, TextGuard>()
  readonly #held: StreamPart[] = []
  #textId: string | undefined
  #textEnd: StreamPart | undefined

  constructor(exchange: Exchange, prompt: readonly Message[]) {
    this.#exchange = exchange
    this.#prompt = prompt
    this.#text = new TextGuard(exchange, prompt)
  }

  async *push(part: StreamPart): AsyncGenerator<StreamPart> {
    if (part.type === 'text-start') {
      if (this.#textId === undefined) yield part
      this.#textId ??= part.id
    } else if (part.type === 'text-delta') {
      this.#textId ??= part.id
      for await (const delta of this.#text.push(part.delta))
        yield { type: part.type, id: this.#textId, delta }
    } else if (part.type === 'text-end') {
      this.#textEnd ??= part
    } else if (part.type === 'reasoning-delta') {
      const guard = this.#reasoning.get(part.id) ?? new TextGuard(this.#exchange, this.#prompt)
      this.#reasoning.set(part.id, guard)
      for await (const delta of guard.push(part.delta))
        yield { type: part.type, id: part.id, delta }
      // A signature comes as the metadata of a delta.
      if (part.providerMetadata && !part.delta) yield part
    } else if (part.type === 'reasoning-end') {
      yield* this.#flushReasoning(part.id)
      yield part
    } else if (part.type === 'finish') {
      this.finish = part
    } else if (part.type === 'reasoning-start' || HARMLESS.has(part.type)) {
      yield part
    } else if (!REPEATS.has(part.type)) {
      this.#held.push(part)
    }
  }

  /** Checks what is left, and yields it unless a rail blocks. */
  async *flush(): AsyncGenerator<StreamPart> {
    const exchange = this.#exchange
    for (const id of this.#reasoning.keys()) {
      yield* this.#flushReasoning(id)
      yield { type: 'reasoning-end', id }
    }
    const asked = assistantMessage(this.#text.released, toolCallsOf(this.#held))
    const checked = await toolCallLeg(exchange, this.#prompt, asked)
    const delta = await this.#text.flush()
    const id = this.#textId
    if (id !== undefined) {
      if (delta) yield { type: 'text-delta', id, delta }
      // Metadata, such as citations and token probabilities, repeats the text as it was written.
      yield (exchange.status === 'passed' && this.#textEnd) || { type: 'text-end', id }
    }
    if (exchange.blocked) return
    yield* withToolCalls(this.#held, checked)
    if (this.finish)
      yield exchange.modified ? { ...this.finish, providerMetadata: undefined } : this.finish
  }

  get hasSentText(): boolean {
    return this.#text.released !== ''
  }

  async *#flushReasoning(id: string): AsyncGenerator<StreamPart> {
    const delta = await this.#reasoning.get(id)?.flush()
    this.#reasoning.delete(id)
    if (delta) yield { type: 'reasoning-delta', id, delta }
  }
}
