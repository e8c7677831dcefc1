import { checksReplies } from '../engine/engine.js'
import type { GuardedCall } from '../engine/guarded-call.js'
import { joinText } from '../engine/parts.js'
import { readToFinish } from '../util/finished-stream.js'
import { GrowingText } from '../util/growing-text.js'
import { brokenOff } from '../verdict/fault.js'
import { DONE, parseEvent, type ServerEvent, writeEvent } from './events.js'
import { type Exchange, keepTurn } from './exchange.js'
import { readFailedGeneration } from './pieces.js'
import type { Delta, Piece } from './protocol.js'
import type { ProviderCall } from './provider-call.js'
import { isRun, Runs } from './runs.js'
import { toProblem, toRefusal, toVerdict } from './verdict.js'

/** What a waiting event takes beside its text, in the budget's unit. */
const EVENT_BYTES = 120
/** With more events waiting, the next one will not leave soon either. */
const BACKLOG = 256

/** Guards a streamed reply. Each event leaves once its pieces have passed, as it came unless a rail has changed the reply. */
export async function* guardEvents(
  call: GuardedCall,
  exchange: Exchange,
  provider: ProviderCall,
  source: AsyncIterable<string[]>,
): AsyncGenerator<string, string | undefined> {
  const {
    route: { protocol },
    url,
    headers,
    body,
    blocksWithError,
    showsVerdict,
  } = exchange
  const reader = protocol.readStream(body, url)
  const stream = readToFinish(source, () => reader.isComplete && !reader.mayGoOn)
  /** From the event at which a client may stop reading, they wait until the request has ended. */
  const last: ServerEvent[] = []
  const content = new GrowingText()
  let [leaving, isEdited] = ['', false]
  const holdsCalls = call.changesReply
  let isHeld = Boolean(reader.holdsStart) && holdsCalls
  const { meter } = provider
  const runs = new Runs(reader)
  const { rails, plan, streaming } = call.engine
  const holdsText =
    rails.output.enforces && plan.chunkSize === Number.POSITIVE_INFINITY && !streaming.streamFirst
  let waiting = 0

  function write(event: ServerEvent): string {
    if (isRun(event) && isEdited) return runs.split(event).map(write).join('')
    if (!reader.write(event, isEdited)) return ''
    return isRun(event) ? event.bytes.toString() : writeEvent(event, isEdited)
  }

  function toPieces(event: ServerEvent): Piece[] {
    provider.hear(event.data)
    const pieces = reader.read(event)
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
    waiting++
    function leave() {
      waiting--
      if (last.length > 0 || reader.isLast(event)) return void last.push(event)
      meter.hold(-size)
      leaving += write(event)
    }
    pieces.push({ type: 'notice', source: leave })
    return pieces
  }

  function readAll(events: readonly ServerEvent[]): Piece[] {
    const pieces = events.flatMap(toPieces)
    provider.record(pieces)
    return pieces
  }

  async function* read(): AsyncGenerator<Piece[]> {
    try {
      for await (const raws of stream.items) {
        const isBackedUp = waiting > BACKLOG
        const waits = ({ isCall }: Delta) => isBackedUp || (isCall ? holdsCalls : holdsText)
        const events: ServerEvent[] = []
        for (const raw of raws) {
          meter.hold(meter.weighValues(raw))
          runs.add(raw, waits, events)
        }
        if (events.length > 0) yield readAll(events)
      }
      const rest: ServerEvent[] = []
      runs.flush(rest)
      if (rest.length > 0) yield readAll(rest)
      if (!reader.isComplete) provider.failure ??= brokenOff()
      // What is held may end in half a match, so it does not leave.
      if (provider.failure && !provider.hasSaidWhy && checksReplies(call.engine))
        throw provider.failure
    } catch (error) {
      provider.fail(error)
      throw error
    }
    const pieces = reader.end()
    provider.record(pieces)
    provider.end()
    yield pieces
  }

  for await (const { parts, modified, block } of call.outputStream(read())) {
    isEdited = modified
    content.add(joinText(parts))
    for (const part of parts) part.source?.(part, modified)
    isHeld &&= !parts.some(
      (part) =>
        part.type === 'tool_call' ||
        (part.type !== 'echo' && part.type !== 'other' && 'text' in part && part.text),
    )
    if (block) {
      const result = await call.end()
      const events = blocksWithError
        ? [protocol.toError(toProblem(result)).event]
        : reader.refuse(toRefusal(result, call.facts, headers), isHeld)
      keepTurn(call, exchange, events.at(-1)?.data)
      await call.facts.flush()
      return (isHeld ? '' : leaving) + events.map((event) => writeEvent(event)).join('')
    }
    if (isHeld) continue
    if (leaving) yield leaving
    leaving = ''
  }
  if (provider.failure) call.fail(provider.failure)
  const result = await call.end(content.toString())
  if (showsVerdict && last[0]?.data)
    last[0] = {
      ...last[0],
      raw: undefined,
      data: { ...last[0].data, guardrails: toVerdict(result) },
    }
  const end = leaving + last.map(write).join('')
  if (stream.hasEnded()) return end || undefined
  try {
    if (last.some(reader.isEnd)) return end
    yield end
    // The provider has finished, and is slow to close. Its usage may yet come, but no more text may.
    for await (const raws of stream.rest) {
      const events = raws.map(parseEvent)
      const quiet = events.filter((event) => toPieces(event).every(({ type }) => type === 'notice'))
      yield quiet.map(write).join('')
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

function weigh(piece: Piece): number {
  if (piece.type === 'tool_call') return piece.call.function.arguments.length
  return 'text' in piece ? piece.text.length : 0
}
