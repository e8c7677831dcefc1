/** The parts of the AI SDK's stream as the engine's parts, and back. */

import { readProse } from '../../content/prose.js'
import type { GuardedCall, Part } from '../../engine/guarded-call.js'
import { fromPart, toPart, withoutRepeats } from './reply.js'
import type { StreamPart } from './types.js'

type Of<T extends StreamPart['type']> = Extract<StreamPart, { type: T }>

/** These hold nothing that the model wrote. */
const NOTICES = new Set(['stream-start', 'response-metadata', 'ping'])
/** These repeat, unchecked, what also comes in another part. */
const REPEATS = new Set(['raw', 'tool-input-start', 'tool-input-delta', 'tool-input-end'])

/** One streamed reply. Its text blocks become one, because a match could lie across two. */
export class StreamedParts {
  /** The provider's own last part, for its usage. */
  finish: Of<'finish'> | undefined
  hasSentText = false

  readonly #call: GuardedCall
  /** The latest metadata of each block. It may repeat the block, so it waits for the block's end. */
  readonly #metadata = new Map<string, Of<'text-end'>['providerMetadata']>()
  #textId: string | undefined
  #failure: Of<'error'> | undefined

  constructor(call: GuardedCall) {
    this.#call = call
  }

  async *guard(source: AsyncIterable<StreamPart>): AsyncGenerator<StreamPart> {
    const call = this.#call
    const held: Part<StreamPart>[] = []
    try {
      for await (const part of call.outputStream(this.#read(source))) {
        if (part.type === 'text') {
          this.hasSentText = true
          yield { type: 'text-delta', id: this.#textId as string, delta: part.text }
        } else if (part.type === 'reasoning' && part.id !== undefined) {
          yield { type: 'reasoning-delta', id: part.id, delta: part.text }
        } else if (part.type === 'reasoning_end') {
          const end = { type: 'reasoning-end', id: part.id } as const
          yield part.changed ? end : this.#close(end, `reasoning ${part.id}`)
        } else if (part.type === 'notice') yield part.source as StreamPart
        else held.push(part)
      }
    } catch (error) {
      if (!this.#failure) throw error
      // What is held may end in half a match, so it does not leave.
      call.end(error)
      return yield this.#failure
    }
    // Before a tool call leaves: a tool that calls a model would otherwise wait for this slot.
    call.end()
    if (this.#textId !== undefined)
      yield this.#close({ type: 'text-end', id: this.#textId }, 'text')
    if (call.block) return
    for (const part of held) yield fromPart(call, part)
    if (this.finish)
      yield call.replyModified ? { ...this.finish, providerMetadata: undefined } : this.finish
  }

  async *#read(source: AsyncIterable<StreamPart>): AsyncGenerator<Part<StreamPart>> {
    for await (const part of source) {
      switch (part.type) {
        case 'text-start':
        case 'text-delta':
        case 'text-end':
          this.#hold('text', part)
          if (this.#textId === undefined) {
            this.#textId = part.id
            yield toStart('text-start', part)
          }
          if (part.type === 'text-delta') yield { type: 'text', text: part.delta }
          break
        case 'reasoning-start':
        case 'reasoning-delta':
        case 'reasoning-end':
          this.#hold(`reasoning ${part.id}`, part)
          if (part.type === 'reasoning-start') yield toStart(part.type, part)
          else if (part.type === 'reasoning-end') yield { type: 'reasoning_end', id: part.id }
          else yield { type: 'reasoning', id: part.id, text: part.delta }
          break
        case 'finish':
          this.finish = part
          break
        case 'error':
          this.#failure = part
          throw part.error
        default:
          if (NOTICES.has(part.type)) yield { type: 'notice', source: part }
          else if (!REPEATS.has(part.type)) yield toPart(part)
      }
    }
  }

  #hold(block: string, { providerMetadata }: Pick<Of<'text-end'>, 'providerMetadata'>): void {
    if (providerMetadata) this.#metadata.set(block, providerMetadata)
  }

  #close(end: Of<'text-end' | 'reasoning-end'>, block: string): StreamPart {
    const providerMetadata = this.#metadata.get(block)
    this.#metadata.delete(block)
    return providerMetadata ? withoutRepeats(this.#call, { ...end, providerMetadata }) : end
  }
}

function toStart(
  type: 'text-start' | 'reasoning-start',
  { id, providerMetadata }: Pick<Of<'text-end'>, 'id' | 'providerMetadata'>,
): Part<StreamPart> {
  const isOpaque = providerMetadata && !readProse(providerMetadata)
  return { type: 'notice', source: isOpaque ? { type, id, providerMetadata } : { type, id } }
}
