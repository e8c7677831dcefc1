import type { ReadableSpan } from '@opentelemetry/sdk-trace'
import { ATTR } from '../../telemetry/names.js'

/** Text in attributes, which content capture makes large. */
const MAX_BYTES = 64 * 2 ** 20
/** Half of what gRPC takes in one message. */
const MAX_BATCH_BYTES = 2 * 2 ** 20

export interface Queued {
  readonly span: ReadableSpan
  readonly order: number
  readonly bytes: number
  /** It is a block or a rail error, or the span of a round trip that had one. */
  readonly isVital: boolean
}

/** Spans that wait for export. Vital ones leave first, and push the others out when it is full. */
export class SpanQueue {
  readonly #capacity: number
  readonly #onDrop: (dropped: Queued) => void
  readonly #vital: Queued[] = []
  readonly #routine: Queued[] = []
  /** The latest round trips with a vital check. Their own spans end later. */
  readonly #vitalRoundTrips = new Set<unknown>()
  #bytes = 0
  #count = 0

  constructor(capacity: number, onDrop: (dropped: Queued) => void) {
    this.#capacity = capacity
    this.#onDrop = onDrop
  }

  get length(): number {
    return this.#vital.length + this.#routine.length
  }

  add(span: ReadableSpan): void {
    const entry = {
      span,
      order: this.#count++,
      bytes: estimateBytes(span),
      isVital: this.#isVital(span),
    }
    this.#listFor(entry).push(entry)
    this.#bytes += entry.bytes
    this.#trim()
  }

  /** Takes a batch out, in the order in which its spans ended. */
  take(maxSpans: number): Queued[] {
    const batch: Queued[] = []
    let bytes = 0
    for (const list of [this.#vital, this.#routine]) {
      const before = batch.length
      for (const entry of list) {
        if (batch.length >= maxSpans || (batch.length > 0 && bytes + entry.bytes > MAX_BATCH_BYTES))
          break
        batch.push(entry)
        bytes += entry.bytes
      }
      list.splice(0, batch.length - before)
    }
    this.#bytes -= bytes
    return batch.sort((a, b) => a.order - b.order)
  }

  /** Puts a batch that failed back at the front. */
  restore(batch: readonly Queued[]): void {
    this.#vital.unshift(...batch.filter(({ isVital }) => isVital))
    this.#routine.unshift(...batch.filter(({ isVital }) => !isVital))
    for (const { bytes } of batch) this.#bytes += bytes
    this.#trim()
  }

  #listFor({ isVital }: Queued): Queued[] {
    return isVital ? this.#vital : this.#routine
  }

  #trim(): void {
    while (this.length > this.#capacity || this.#bytes > MAX_BYTES) {
      const dropped = (this.#routine.pop() ?? this.#vital.pop()) as Queued
      this.#bytes -= dropped.bytes
      this.#onDrop(dropped)
    }
  }

  #isVital({ attributes }: ReadableSpan): boolean {
    const trips = this.#vitalRoundTrips
    const [verdict, status] = [attributes[ATTR.railVerdict], attributes[ATTR.status]]
    if (status !== undefined) return status === 'blocked' || trips.has(attributes[ATTR.roundTripId])
    if (verdict !== 'block' && verdict !== 'error') return false
    if (trips.size >= 2 * this.#capacity)
      for (const id of [...trips].slice(0, this.#capacity)) trips.delete(id)
    trips.add(attributes[ATTR.roundTripId])
    return true
  }
}

function estimateBytes({ attributes, events }: ReadableSpan): number {
  let bytes = 200
  for (const each of events.length > 0
    ? [attributes, ...events.map((event) => event.attributes)]
    : [attributes]) {
    for (const key in each) {
      const value = each[key]
      bytes +=
        key.length +
        (typeof value === 'string' || Array.isArray(value) ? Buffer.byteLength(String(value)) : 8)
    }
  }
  return bytes
}
