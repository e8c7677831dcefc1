import { checksReplies } from '../engine/engine.js'
import type { GuardedCall } from '../engine/guarded-call.js'
import { joinText } from '../engine/parts.js'
import { readToFinish } from '../util/finished-stream.js'
import { GrowingText } from '../util/growing-text.js'
import { brokenOff } from '../verdict/fault.js'
import { DONE, parseEvent, type ServerEvent, writeEvent } from './events.js'
import { type Exchange, keepTurn } from './exchange.js'
import { readFailedGeneration } from './pieces.js'
import type { Delta, Piece, StreamReader } from './protocol.js'
import type { ProviderCall } from './provider-call.js'
import { isRun, Runs } from './runs.js'
import { toProblem, toRefusal, toVerdict } from './verdict.js'

/** What a waiting event takes beside its text, in the budget's unit. */
const EVENT_BYTES = 120
/** With more events waiting, the next one will not leave soon either. */
const BACKLOG = 256

/** Guards a streamed reply. Each event leaves once its pieces have passed, as it came unless a rail has changed the reply. */
export class GuardedEvents {
  readonly #call: GuardedCall
  readonly #exchange: Exchange
  readonly #provider: ProviderCall
  readonly #reader: StreamReader
  readonly #runs: Runs
  /** From the event at which a client may stop reading, they wait until the request has ended. */
  readonly #last: ServerEvent[] = []
  /** The text of the events that have passed, and have not been sent yet. */
  #leaving = ''
  #isEdited = false
  #waiting = 0

  constructor(call: GuardedCall, exchange: Exchange, provider: ProviderCall) {
    this.#call = call
    this.#exchange = exchange
    this.#provider = provider
    this.#reader = exchange.route.protocol.readStream(exchange.body, exchange.url)
    this.#runs = new Runs(this.#reader)
  }

  async *guard(source: AsyncIterable<string[]>): AsyncGenerator<string, string | undefined> {
    const [call, reader, last] = [this.#call, this.#reader, this.#last]
    const stream = readToFinish(source, () => reader.isComplete && !reader.mayGoOn)
    const content = new GrowingText()
    let isHeld = Boolean(reader.holdsStart) && call.changesReply
    for await (const { parts, modified, block } of call.outputStream(this.#read(stream.items))) {
      this.#isEdited = modified
      content.add(joinText(parts))
      for (const part of parts) part.source?.(part, modified)
      isHeld &&= !parts.some(beginsReply)
      if (block) return (isHeld ? '' : this.#leaving) + (await this.#refuse(isHeld))
      if (isHeld) continue
      if (this.#leaving) yield this.#leaving
      this.#leaving = ''
    }
    if (this.#provider.failure) call.fail(this.#provider.failure)
    const result = await call.end(content.toString())
    if (this.#exchange.showsVerdict && last[0]?.data)
      last[0] = {
        ...last[0],
        raw: undefined,
        data: { ...last[0].data, guardrails: toVerdict(result) },
      }
    const end = this.#leaving + this.#writeAll(last)
    if (stream.hasEnded()) return end || undefined
    try {
      if (last.some(reader.isEnd)) return end
      yield end
      // The provider has finished, and is slow to close. Its usage may yet come, but no more text may.
      for await (const raws of stream.rest) {
        const events = raws.map(parseEvent)
        const quiet = events.filter((event) =>
          this.#toPieces(event).every(({ type }) => type === 'notice'),
        )
        yield this.#writeAll(quiet)
        if (quiet.length < events.length)
          throw brokenOff('the provider sent more text after it had finished')
        if (events.some(reader.isEnd)) break
      }
      return undefined
    } finally {
      // Closes a connection that the provider has left open.
      call.abort()
    }
  }

  async *#read(source: AsyncIterable<string[]>): AsyncGenerator<Piece[]> {
    const { engine, changesReply: holdsCalls } = this.#call
    const { rails, plan, streaming } = engine
    const holdsText =
      rails.output.enforces && plan.chunkSize === Number.POSITIVE_INFINITY && !streaming.streamFirst
    const provider = this.#provider
    try {
      for await (const raws of source) {
        const isBackedUp = this.#waiting > BACKLOG
        const waits = ({ isCall }: Delta) => isBackedUp || (isCall ? holdsCalls : holdsText)
        const events: ServerEvent[] = []
        for (const raw of raws) {
          provider.meter.hold(provider.meter.weighValues(raw))
          this.#runs.add(raw, waits, events)
        }
        if (events.length > 0) yield this.#readAll(events)
      }
      const rest: ServerEvent[] = []
      this.#runs.flush(rest)
      if (rest.length > 0) yield this.#readAll(rest)
      if (!this.#reader.isComplete) provider.failure ??= brokenOff()
      // What is held may end in half a match, so it does not leave.
      if (provider.failure && !provider.hasSaidWhy && checksReplies(engine)) throw provider.failure
    } catch (error) {
      provider.fail(error)
      throw error
    }
    const pieces = this.#reader.end()
    provider.record(pieces)
    provider.end()
    yield pieces
  }

  #readAll(events: readonly ServerEvent[]): Piece[] {
    const pieces = events.flatMap((event) => this.#toPieces(event))
    this.#provider.record(pieces)
    return pieces
  }

  #toPieces(event: ServerEvent): Piece[] {
    const { meter } = this.#provider
    this.#provider.hear(event.data)
    const pieces = this.#reader.read(event)
    if (event.data?.error) pieces.push(...readFailedGeneration(event.data))
    if (event.text && event.text !== DONE.text)
      pieces.push({
        type: 'other',
        text: event.text,
        source: ({ changed }) => changed && (event.raw = ''),
      })
    // The text counts until the stream ends, since later events repeat it. The event itself counts until it is
    // sent.
    const size =
      EVENT_BYTES + (isRun(event) ? event.bytes.length / 8 : (event.raw?.length ?? 0) / 2)
    meter.hold(pieces.reduce((sum, piece) => sum + weigh(piece), size))
    this.#waiting++
    const leave = () => {
      this.#waiting--
      if (this.#last.length > 0 || this.#reader.isLast(event)) return void this.#last.push(event)
      meter.hold(-size)
      this.#leaving += this.#write(event)
    }
    pieces.push({ type: 'notice', source: leave })
    return pieces
  }

  #write(event: ServerEvent): string {
    if (isRun(event) && this.#isEdited) return this.#writeAll(this.#runs.split(event))
    if (!this.#reader.write(event, this.#isEdited)) return ''
    return isRun(event) ? event.bytes.toString() : writeEvent(event, this.#isEdited)
  }

  #writeAll(events: readonly ServerEvent[]): string {
    return events.map((event) => this.#write(event)).join('')
  }

  /** Ends the request, and gives the events of its refusal. With `isHeld`, the client has had no event so far. */
  async #refuse(isHeld: boolean): Promise<string> {
    const [call, exchange] = [this.#call, this.#exchange]
    const result = await call.end()
    const events = exchange.blocksWithError
      ? [exchange.route.protocol.toError(toProblem(result)).event]
      : this.#reader.refuse(toRefusal(result, call.facts, exchange.headers), isHeld)
    keepTurn(call, exchange, events.at(-1)?.data)
    await call.facts.flush()
    return events.map((event) => writeEvent(event)).join('')
  }
}

function beginsReply(piece: Piece): boolean {
  if (piece.type === 'tool_call') return true
  return piece.type !== 'echo' && piece.type !== 'other' && 'text' in piece && piece.text !== ''
}

function weigh(piece: Piece): number {
  if (piece.type === 'tool_call') return piece.call.function.arguments.length
  return 'text' in piece ? piece.text.length : 0
}
