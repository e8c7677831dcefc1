import { checksReplies } from '../engine/engine.js'
import type { GuardedCall } from '../engine/guarded-call.js'
import { joinText } from '../engine/parts.js'
import { readToFinish } from '../util/finished-stream.js'
import { GrowingText } from '../util/growing-text.js'
import { brokenOff } from '../verdict/fault.js'
import { DONE, type ServerEvent, writeEvent } from './events.js'
import type { Exchange } from './exchange.js'
import { readFailedGeneration } from './pieces.js'
import type { Piece } from './protocol.js'
import type { ProviderCall } from './provider-call.js'
import { toProblem, toRefusal, toVerdict } from './verdict.js'

/** Guards a streamed reply. Each event leaves once its pieces have passed, as it came unless a rail has changed the reply. */
export async function* guardEvents(
  call: GuardedCall,
  { route: { protocol }, body, blocksWithError, showsVerdict }: Exchange,
  provider: ProviderCall,
  source: AsyncIterable<ServerEvent[]>,
): AsyncGenerator<string, string | undefined> {
  const reader = protocol.readStream(body)
  const stream = readToFinish(call.readModel(source), () => reader.isComplete)
  /** From the event at which a client may stop reading, they wait until the request has ended. */
  const last: ServerEvent[] = []
  const content = new GrowingText()
  let [leaving, isEdited] = ['', false]
  let isHeld = Boolean(reader.holdsStart) && checksReplies(call.engine)
  const write = (event: ServerEvent) =>
    reader.write(event, isEdited) ? writeEvent(event, isEdited) : ''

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
    function leave() {
      if (last.length > 0 || reader.isLast(event)) last.push(event)
      else leaving += write(event)
    }
    pieces.push({ type: 'notice', source: leave })
    return pieces
  }

  async function* read(): AsyncGenerator<Piece[]> {
    try {
      for await (const events of stream.items) {
        const pieces: Piece[] = []
        for (const event of events) pieces.push(...toPieces(event))
        provider.keep(pieces)
        yield pieces
      }
      if (!reader.isComplete) provider.failure ??= brokenOff()
      // What is held may end in half a match, so it does not leave.
      if (provider.failure && !provider.hasSaidWhy && checksReplies(call.engine))
        throw provider.failure
    } catch (error) {
      provider.fail(error)
      throw error
    }
    const pieces = reader.end()
    provider.keep(pieces)
    provider.end()
    yield pieces
  }

  for await (const { parts, modified, block } of call.outputStream(read())) {
    isEdited = modified
    content.add(joinText(parts))
    for (const part of parts) part.source?.(part, modified)
    isHeld &&= !parts.some((part) => part.type === 'tool_call' || ('text' in part && part.text))
    if (block) {
      const result = await call.end()
      const events = blocksWithError
        ? [protocol.toError(toProblem(result)).event]
        : reader.refuse(toRefusal(result, call.held), isHeld)
      call.restorer?.keep(protocol.listHeld?.(events.at(-1)?.data ?? {}, body) ?? [])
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
  if (stream.hasEnded() || last.some(reader.isEnd)) {
    await stream.close()
    return end || undefined
  }
  yield end
  // The provider has finished, and is slow to close. Its usage may yet come, but no more text may.
  for await (const events of stream.rest) {
    const quiet = events.filter((event) => toPieces(event).every(({ type }) => type === 'notice'))
    yield quiet.map(write).join('')
    if (events.some(reader.isEnd)) break
  }
  return undefined
}
