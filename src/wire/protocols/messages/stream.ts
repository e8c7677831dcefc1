import { keys } from '../../../content/places.js'
import { isBlank } from '../../../content/prose.js'
import { JSON_INPUT } from '../../../content/tool-calls.js'
import { isRecord, type Json } from '../../../util/json.js'
import { namedEvent, type ServerEvent } from '../../events.js'
import { callAt, othersIn, StreamedArguments, sealed } from '../../pieces.js'
import type { Delta, Piece, Refusal, StreamReader } from '../../protocol.js'
import {
  hasRun,
  isCall,
  isReasoning,
  isSigned,
  MESSAGE,
  readBlock,
  readReplyMessage,
} from './blocks.js'
import { isStructured, toRefusedMessage, toWording } from './refusal.js'

const DELTAS = ['text', 'thinking', 'partial_json']
const EVENT = keys('message content_block delta error')

export class MessagesStream implements StreamReader {
  isComplete = false

  readonly #request: Json
  /** The blocks that have started and not stopped, as they arrive. */
  readonly #blocks = new Map<number, Json>()
  readonly #inputs = new Map<number, StreamedArguments>()
  /** The indexes of sealed blocks that are left out. Clients lose text after a gap, so later ones move up. */
  readonly #dropped = new Set<number>()
  readonly #signed = new Set<number>()
  #message: Json
  #usage: Json
  /** What the client has: whether the message has begun, how many blocks, and which are open. */
  readonly #left = { hasBegun: false, count: 0, hasText: false, open: new Map<number, string>() }

  constructor(request: Json) {
    this.#request = request
  }

  read({ data }: ServerEvent): Piece[] {
    if (!data) return []
    this.isComplete ||= this.isLast({ data })
    this.#usage = data.usage ?? this.#usage
    const pieces = othersIn(data, EVENT)
    if (isRecord(data.message)) pieces.push(...readReplyMessage((this.#message = data.message)))
    if (isRecord(data.content_block)) pieces.push(...this.#start(data.index, data.content_block))
    if (data.type === 'content_block_delta')
      pieces.push(...this.#add(data.index, Object(data.delta)))
    else pieces.push(...othersIn(data.delta, MESSAGE))
    if (data.type === 'content_block_stop') pieces.push(...this.#stop(data.index))
    return pieces
  }

  #start(index: number, block: Json): Piece[] {
    const unstopped = this.#stop(index)
    this.#blocks.set(index, block)
    if (isReasoning(block)) return [...unstopped, this.#seal(index, block)]
    if (!isCall(block)) return [...unstopped, ...readBlock(block, index)]
    const input = new StreamedArguments(JSON_INPUT)
    this.#inputs.set(index, input)
    // A call that the provider's own code makes has all its input here.
    const whole =
      !isBlank(block.input) && callAt(block, JSON_INPUT, block.id, block.name, hasRun(block))
    return [...unstopped, whole || input.add()]
  }

  #add(index: number, delta: Json): Piece[] {
    const input = this.#inputs.get(index)
    if (input && 'partial_json' in delta)
      return delta.partial_json ? [input.add(delta, 'partial_json')] : []
    return isReasoning(this.#blocks.get(index) ?? {})
      ? [this.#seal(index, delta)]
      : readBlock(delta, index)
  }

  #stop(index: number): Piece[] {
    const [block, input] = [this.#blocks.get(index), this.#inputs.get(index)]
    this.#blocks.delete(index)
    this.#inputs.delete(index)
    if (!input) return block && isReasoning(block) ? [{ type: 'end', block: index }] : []
    if (input.text) return [input.toPiece(block.id, block.name, hasRun(block))]
    return isBlank(block.input)
      ? [{ ...callAt(block, JSON_INPUT, block.id, block.name, hasRun(block)), block: input }]
      : []
  }

  #seal(index: number, value: Json): Piece {
    if (isSigned(value)) this.#signed.add(index)
    return sealed(
      value,
      index,
      () => this.#signed.has(index),
      () => this.#dropped.add(index),
    )
  }

  findDelta({ type, delta }: Json): Delta | undefined {
    const key =
      type === 'content_block_delta' && DELTAS.find((name) => typeof delta?.[name] === 'string')
    return key && Object.keys(delta).length === 2
      ? { holder: delta, key, isCall: key === 'partial_json' }
      : undefined
  }

  end(): Piece[] {
    return [...this.#blocks.keys()].flatMap((index) => this.#stop(index))
  }

  isLast({ data }: ServerEvent): boolean {
    return data?.type === 'message_stop' || Boolean(data?.delta?.stop_reason)
  }

  isEnd({ data }: ServerEvent): boolean {
    return data?.type === 'message_stop'
  }

  write({ data }: ServerEvent): boolean {
    const left = this.#left
    if (data?.type === 'message_start')
      [left.hasBegun, left.count] = [true, data.message?.content?.length ?? 0]
    if (typeof data?.index !== 'number') return true
    const { index } = data
    if (this.#dropped.has(index)) return false
    for (const dropped of this.#dropped) if (dropped < index) data.index--
    left.count = Math.max(left.count, data.index + 1)
    left.hasText ||= Boolean(data.delta?.text)
    if (data.content_block) left.open.set(data.index, data.content_block.type)
    if (data.type === 'content_block_stop') left.open.delete(data.index)
    return true
  }

  refuse(refusal: Refusal): ServerEvent[] {
    const { hasBegun, count, hasText, open } = this.#left
    const {
      content: _,
      stop_reason,
      stop_details,
      guardrails,
      ...whole
    } = toRefusedMessage(refusal, this.#request, this.#message)
    const index = open.get(count - 1) === 'text' ? count - 1 : count
    const text = (hasText ? '\n\n' : '') + toWording(refusal)
    const said = [
      index === count && {
        type: 'content_block_start',
        index,
        content_block: { type: 'text', text: '' },
      },
      { type: 'content_block_delta', index, delta: { type: 'text_delta', text } },
      { type: 'content_block_stop', index },
    ]
    return [
      !hasBegun && { type: 'message_start', message: { ...whole, content: [], stop_reason: null } },
      ...[...open.keys()].map(
        (other) => other !== index && { type: 'content_block_stop', index: other },
      ),
      ...(isStructured(this.#request)
        ? [index < count && { type: 'content_block_stop', index }]
        : said),
      {
        type: 'message_delta',
        delta: { stop_reason, stop_details, stop_sequence: null },
        usage: this.#usage ?? whole.usage,
        guardrails,
      },
      { type: 'message_stop' },
    ]
      .filter(Boolean)
      .map(namedEvent)
  }
}
