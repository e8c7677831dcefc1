/** The parts of the AI SDK's stream as the engine's parts, and back. */

import { readProse } from '../../content/prose.js'
import { nameCompaction } from '../../content/provider-words.js'
import { checksReplies } from '../../engine/engine.js'
import type { GuardedCall } from '../../engine/guarded-call.js'
import type { Part } from '../../engine/parts.js'
import { readToFinish } from '../../util/finished-stream.js'
import { brokenOff } from '../../verdict/fault.js'
import { Rewrites } from './metadata.js'
import {
  fromPart,
  isBrokenOff,
  listAsked,
  listHeld,
  markAsked,
  noteRewrite,
  toPart,
} from './reply.js'
import type { StreamPart } from './types.js'

type Of<T extends StreamPart['type']> = Extract<StreamPart, { type: T }>
type BlockPart = Of<`${'text' | 'reasoning'}-${'start' | 'delta' | 'end'}`>

/** These hold nothing that the model wrote. */
const NOTICES = new Set(['stream-start', 'response-metadata', 'ping'])

/** One streamed reply. */
export class StreamedParts {
  /** The parts from the first tool call or the finish on, which leave once the request has ended. */
  readonly last: StreamPart[] = []
  readonly calls: Of<'tool-call'>[] = []
  usage: Of<'finish'>['usage'] | undefined
  hasSentText = false

  readonly #call: GuardedCall
  readonly #enforces: boolean
  /** Metadata that may repeat its block waits for the block's end. */
  readonly #metadata = new Map<string, BlockPart['providerMetadata']>()
  /** The end that each block needs which has begun to leave. */
  readonly #open = new Map<string, StreamPart>()
  /** The streamed input of each tool call. It is passed on only if the call, which is checked, has the same. */
  readonly #inputs = new Map<string, string>()
  /** The start of each text block that is a signed compaction, which has to go back as it came. */
  readonly #compactions = new Map<string, Of<'text-start'>>()
  /** The text of each open block: as the model wrote it, and as the application has got it. */
  readonly #texts = new Map<string, [written: string, checked: string]>()
  readonly #rewrites: Rewrites
  #failure: Of<'error'> | undefined

  constructor(call: GuardedCall) {
    this.#call = call
    this.#enforces = call.changesReply
    this.#rewrites = new Rewrites(call.values?.vault)
  }

  async *guard(source: AsyncIterable<StreamPart>): AsyncGenerator<StreamPart> {
    try {
      for await (const { parts, block } of this.#call.outputStream(this.#read(source))) {
        for (const part of parts) {
          const written = this.#enforces ? this.#write(part) : [part.source as StreamPart]
          const isCall = part.type === 'tool_call' && !part.hasRun && this.#enforces
          if (this.last.length > 0 || isCall || part.source?.type === 'finish')
            this.last.push(...written)
          else yield* written
        }
        if (block) yield* this.#open.values()
      }
    } catch (error) {
      if (!this.#failure) throw error
      // What is held may end in half a match, so it does not leave.
      this.last.splice(0, this.last.length, this.#failure)
    }
    if (this.#failure) this.#call.fail(this.#failure.error)
  }

  async *#read(source: AsyncIterable<StreamPart>): AsyncGenerator<Part<StreamPart>[]> {
    const stream = readToFinish(source, () => this.usage !== undefined)
    // A call of a remote MCP tool waits for the next part, which says whether it has run or needs approval.
    let remote: Of<'tool-call'> | undefined
    for await (const part of stream.items) {
      if (remote) yield [markAsked(this.#toPart(remote), listAsked([part]))]
      remote = undefined
      if (!part.type.endsWith('-delta')) this.#call.turns?.keep(listHeld(part))
      const isCut = part.type === 'finish' && isBrokenOff(part, true)
      if (part.type === 'error') this.#failure = part
      else if (isCut) this.#failure ??= { type: 'error', error: brokenOff() }
      // With no rail to enforce, a provider may go on after an error part.
      if (this.#failure && this.#enforces) throw this.#failure.error
      if (part.type === 'tool-call' && part.providerExecuted && part.dynamic && this.#enforces)
        remote = part
      // A raw chunk repeats, unchecked, what also comes in another part.
      else if (part.type !== 'raw' || !this.#enforces) yield [this.#toPart(part)]
    }
    if (remote) yield [this.#toPart(remote)]
    await stream.close()
  }

  #toPart(source: StreamPart): Part<StreamPart> {
    if (source.type === 'text-start' && nameCompaction(source))
      this.#compactions.set(source.id, source)
    if (source.type === 'text-delta' && this.#compactions.has(source.id)) {
      const { delta: text } = source
      this.#call.turns?.keep([nameCompaction({ ...this.#compactions.get(source.id), text })])
      return { type: 'reasoning', text, source }
    }
    switch (source.type) {
      case 'text-delta':
        return {
          type: 'text',
          text: source.delta,
          block: source.id,
          divisible: 'before a block',
          source,
        }
      case 'reasoning-delta':
        return { type: 'reasoning', text: source.delta, block: source.id, source }
      case 'reasoning-end':
        return { type: 'end', block: source.id, source }
      case 'tool-input-start':
      case 'tool-input-delta':
      case 'tool-input-end':
        if ('delta' in source)
          this.#inputs.set(source.id, (this.#inputs.get(source.id) ?? '') + source.delta)
        return { type: 'tool_piece', block: source.id, source }
      case 'tool-call':
        this.calls.push(source)
        return toPart(source, checksReplies(this.#call.engine))
      case 'finish':
        this.usage = source.usage
        return { type: 'notice', source }
      default:
        return NOTICES.has(source.type) || /^(?:text-|reasoning-start|raw|error)/.test(source.type)
          ? { type: 'notice', source }
          : toPart(source, checksReplies(this.#call.engine))
    }
  }

  #write(part: Part<StreamPart>): StreamPart[] {
    const source = part.source as StreamPart
    if (/^(?:text|reasoning)-(?:start|delta|end)$/.test(source.type))
      return this.#writeBlock(part, source as BlockPart)
    if (part.type !== 'tool_piece') noteRewrite(part, this.#rewrites)
    if (source.type === 'tool-input-delta') {
      const call = this.calls.findLast(({ toolCallId }) => toolCallId === source.id)
      if (part.changed || call?.input !== this.#inputs.get(source.id)) return []
    }
    return fromPart(part.type === 'tool_piece' ? { type: 'notice', source } : part, this.#rewrites)
  }

  #writeBlock(part: Part<StreamPart>, source: BlockPart): StreamPart[] {
    const [kind, step] = source.type.split('-')
    const key = `${kind} ${source.id}`
    const end = { type: `${kind}-end`, id: source.id } as Of<'text-end'>
    if (step === 'end') {
      const providerMetadata = source.providerMetadata ?? this.#metadata.get(key)
      this.#open.delete(key)
      this.#metadata.delete(key)
      this.#rewrites.add(...(this.#texts.get(key) ?? ['', '']))
      this.#texts.delete(key)
      // The signature of rewritten reasoning no longer fits.
      if (part.changed || !providerMetadata) return [part.changed ? end : source]
      return [this.#rewrites.apply({ ...source, providerMetadata })]
    }
    this.#open.set(key, end)
    const { providerMetadata, ...bare } = source
    const plain = readProse(providerMetadata) ? (bare as BlockPart) : source
    if (plain === source && source.providerMetadata) this.#metadata.delete(key)
    else if (source.providerMetadata) this.#metadata.set(key, source.providerMetadata)
    if (!('text' in part)) return [plain]
    const [written, checked] = this.#texts.get(key) ?? ['', '']
    this.#texts.set(key, [written + (source as Of<'text-delta'>).delta, checked + part.text])
    this.hasSentText ||= kind === 'text' && part.text !== ''
    if (part.text === (source as Of<'text-delta'>).delta) return [plain]
    return part.text ? [{ ...plain, delta: part.text } as StreamPart] : []
  }
}
