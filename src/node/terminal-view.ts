import type { ReadableSpan, SpanProcessor } from '@opentelemetry/sdk-trace'
import { ATTR, SCOPE_NAME } from '../telemetry/names.js'
import { RoundTrips } from '../traces/round-trips.js'
import type { PlainSpan } from '../traces/span.js'
import { renderRoundTrips } from '../traces/text.js'
import { hasColour, printBeside } from '../util/terminal.js'

const MAX_ROUND_TRIPS = 1000
/** How long a finished round trip waits for others of its conversation. */
const GATHER_MS = 500

interface Gathering {
  readonly key: string
  readonly ended: RoundTrips
  open: number
}

/** Prints each round trip to stderr once its last span has ended. */
export class TerminalView implements SpanProcessor {
  readonly #trips = new Map<string, Gathering>()
  readonly #bySpan = new WeakMap<ReadableSpan, Gathering>()
  #timer: NodeJS.Timeout | undefined

  constructor() {
    process.on('exit', this.#printAll)
  }

  onStart(span: ReadableSpan): void {
    if (span.instrumentationScope.name !== SCOPE_NAME) return
    const key = `${span.attributes[ATTR.roundTripId]}\n${span.attributes[ATTR.conversationId]}`
    if (!this.#trips.has(key) && this.#trips.size >= MAX_ROUND_TRIPS) this.#makeRoom()
    const trip = this.#trips.get(key) ?? {
      key,
      ended: new RoundTrips({ hasDetails: true, select: () => true }),
      open: 0,
    }
    trip.open++
    this.#trips.set(key, trip)
    this.#bySpan.set(span, trip)
  }

  onEnd(span: ReadableSpan): void {
    const trip = this.#bySpan.get(span)
    if (!trip) return
    trip.ended.add(toPlainSpan(span))
    if (--trip.open > 0) return
    // Printed early for want of room, and finished since.
    if (this.#trips.get(trip.key) !== trip) print([trip])
    else this.#timer ??= setTimeout(() => this.#printFinished(), GATHER_MS).unref()
  }

  async forceFlush(): Promise<void> {
    this.#printFinished()
  }

  async shutdown(): Promise<void> {
    process.off('exit', this.#printAll)
    this.#printAll()
  }

  #printFinished(): void {
    clearTimeout(this.#timer)
    this.#timer = undefined
    this.#take((trip) => trip.open === 0)
  }

  readonly #printAll = () => this.#take(() => true)

  /** Takes the older half too, so that the scan is not repeated for every new round trip. */
  #makeRoom(): void {
    let older = MAX_ROUND_TRIPS / 2
    this.#take((trip) => older-- > 0 || trip.open === 0)
  }

  #take(isDue: (trip: Gathering) => boolean): void {
    const taken = [...this.#trips.values()].filter(isDue)
    for (const { key } of taken) this.#trips.delete(key)
    print(taken)
  }
}

function print(gathered: Gathering[]): void {
  const trips = gathered
    .flatMap(({ ended, open }) => [...ended].map((trip) => ({ ...trip, isUnfinished: open > 0 })))
    .filter(({ rows, status }) => rows.length > 0 || status !== 'passed')
  if (trips.length > 0)
    printBeside('stderr', renderRoundTrips(trips, { colour: hasColour(process.stderr) }))
}

function toPlainSpan(span: ReadableSpan): PlainSpan {
  const toMs = ([seconds, nanos]: [number, number]) => seconds * 1000 + nanos / 1e6
  const { name, attributes } = span
  const { traceId, spanId } = span.spanContext()
  const parentId = span.parentSpanContext?.spanId
  return {
    traceId,
    spanId,
    parentId,
    name,
    attributes,
    start: toMs(span.startTime),
    ms: toMs(span.duration),
  }
}
