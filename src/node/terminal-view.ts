import { type Context, trace } from '@opentelemetry/api'
import type { ReadableSpan, SpanProcessor } from '@opentelemetry/sdk-trace'
import { ATTR, SCOPE_NAME } from '../telemetry/names.js'
import { type RoundTrip, type Row, renderRoundTrips } from '../traces/text.js'

const MAX_ROUND_TRIPS = 1000
const MAX_ROWS = 50
/** How long a finished round trip waits for others of its conversation. */
const GATHER_MS = 500

interface Gathering extends RoundTrip {
  open: number
}

/** Prints each round trip to stderr once its last span has ended. */
export class TerminalView implements SpanProcessor {
  readonly #trips = new Map<string, Gathering>()
  readonly #tripOf = new WeakMap<ReadableSpan, Gathering>()
  #timer: NodeJS.Timeout | undefined

  constructor() {
    process.on('exit', this.#printAll)
  }

  onStart(span: ReadableSpan, parent: Context): void {
    if (span.instrumentationScope.name !== SCOPE_NAME || isRailsOwnCall(span, parent)) return
    const id = span.attributes[ATTR.roundTripId] as string
    const conversationId = span.attributes[ATTR.conversationId] as string | undefined
    const key = `${id}\n${conversationId}`
    if (!this.#trips.has(key) && this.#trips.size >= MAX_ROUND_TRIPS) this.#makeRoom()
    const trip = this.#trips.get(key) ?? {
      id,
      conversationId,
      rows: new Map(),
      omitted: 0,
      open: 0,
    }
    trip.open++
    this.#trips.set(key, trip)
    this.#tripOf.set(span, trip)
  }

  onEnd(span: ReadableSpan): void {
    const trip = this.#tripOf.get(span)
    if (!trip) return
    const status = span.attributes[ATTR.status]
    if (status === 'error' || status === 'cancelled' || status === 'rejected') trip.failure = status
    trip.requestId ??= span.attributes[ATTR.requestId] as string
    const row = rowOf(span)
    if (row) addRow(trip, row)
    if (--trip.open > 0) return
    // Printed early for want of room, and finished since.
    const key = `${trip.id}\n${trip.conversationId}`
    if (this.#trips.get(key) !== trip) print([trip])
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

  #take(due: (trip: Gathering) => boolean): void {
    const taken: Gathering[] = []
    for (const [key, trip] of this.#trips) {
      if (!due(trip)) continue
      this.#trips.delete(key)
      taken.push(trip)
    }
    print(taken)
  }
}

function print(trips: Gathering[]): void {
  const shown = trips
    .filter((trip) => trip.rows.size > 0 || trip.failure)
    .map((trip) => (trip.open > 0 ? { ...trip, failure: 'unfinished' } : trip))
  if (shown.length === 0) return
  const colour = process.stderr.isTTY && !process.env.NO_COLOR && process.stderr.hasColors()
  // Through `console`, which survives a closed stderr.
  console.error('%s', renderRoundTrips(shown, colour))
}

/** A judge's call to its model belongs to the rail's row. */
function isRailsOwnCall(span: ReadableSpan, parent: Context): boolean {
  const caller = trace.getSpan(parent) as Partial<ReadableSpan> | undefined
  return ATTR.requestModel in span.attributes && caller?.attributes?.[ATTR.railName] !== undefined
}

function rowOf({ attributes, duration: [seconds, nanos] }: ReadableSpan): Row | undefined {
  const text = (key: string) => String(attributes[key] ?? '')
  const row = {
    count: 1,
    ms: seconds * 1000 + nanos / 1e6,
    stop: attributes[ATTR.railStop] === true,
  }
  if (attributes[ATTR.requestModel] !== undefined) {
    const reason = text(ATTR.errorType)
    return {
      ...row,
      leg: 'model',
      type: 'model',
      name: text(ATTR.requestModel),
      verdict: reason && 'error',
      reason,
    }
  }
  if (attributes[ATTR.railName] === undefined) return undefined
  const monitored =
    attributes[ATTR.railMode] === 'monitor' && attributes[ATTR.railVerdict] !== 'allow'
  return {
    ...row,
    leg: text(ATTR.railDirection) as Row['leg'],
    type: text(ATTR.railType),
    name: text(ATTR.railName),
    verdict: text(ATTR.railVerdict) + (monitored ? ' (monitor)' : ''),
    reason: text(ATTR.railReason),
  }
}

function addRow(trip: RoundTrip, row: Row): void {
  const key = [row.type, row.name, row.verdict, row.reason, row.stop].join('\n')
  const same = trip.rows.get(key)
  if (same) {
    same.count++
    same.ms += row.ms
  } else if (trip.rows.size < MAX_ROWS || (row.stop && trip.rows.size < 2 * MAX_ROWS)) {
    trip.rows.set(key, row)
  } else {
    trip.omitted++
  }
}
