import { ATTR } from '../../telemetry/names.js'
import type { Item } from './signals.js'

/** Text in attributes, which content capture makes large. */
const MAX_BYTES = 64 * 2 ** 20
/** Half of what gRPC takes in one message. */
const MAX_BATCH_BYTES = 2 * 2 ** 20

export interface Queued {
  readonly item: Item
  readonly order: number
  readonly bytes: number
  /** It is a block or a rail error, or the span of a round trip that had one. */
  readonly isVital: boolean
  /** The largest batch that it may be in, once a batch with it has had to be split. */
  maxBatch: number
}

/** What waits for export. Vital items leave first, and push the others out when it is full. */
export class ExportQueue {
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

  get hasVital(): boolean {
    return this.#vital.length > 0
  }

  /** The `order` that the next item will have. */
  get nextOrder(): number {
    return this.#count
  }

  /** Whether it holds an item that came before `order`. */
  hasBefore(order: number): boolean {
    return [this.#vital, this.#routine].some(([first]) => first && first.order < order)
  }

  add(item: Item): void {
    const entry = {
      item,
      order: this.#count++,
      bytes: estimateBytes(item),
      isVital: this.#isVital(item),
      maxBatch: Number.POSITIVE_INFINITY,
    }
    // It would push everything else out, and then not fit.
    if (entry.bytes > MAX_BYTES) {
      this.#onDrop(entry)
      return
    }
    this.#listFor(entry).push(entry)
    this.#bytes += entry.bytes
    this.#trim()
  }

  /** Takes a batch out, in the order in which its items came. Those before `urgent` are taken first. */
  take(maxItems: number, urgent: number): Queued[] {
    const batch: Queued[] = []
    let [bytes, room] = [0, maxItems]
    for (const limit of [urgent, Number.POSITIVE_INFINITY]) {
      for (const list of [this.#vital, this.#routine]) {
        const before = batch.length
        for (const entry of list) {
          const fits =
            batch.length < Math.min(room, entry.maxBatch) && bytes + entry.bytes <= MAX_BATCH_BYTES
          if (entry.order >= limit || (batch.length > 0 && !fits)) break
          batch.push(entry)
          bytes += entry.bytes
          room = Math.min(room, entry.maxBatch)
        }
        list.splice(0, batch.length - before)
      }
    }
    this.#bytes -= bytes
    return batch.sort(byOrder)
  }

  /** Puts a batch that failed back in its place. */
  restore(batch: readonly Queued[]): void {
    for (const entry of batch) {
      this.#listFor(entry).push(entry)
      this.#bytes += entry.bytes
    }
    this.#vital.sort(byOrder)
    this.#routine.sort(byOrder)
    this.#trim()
  }

  get hasRewrite(): boolean {
    return this.#routine.some(
      ({ item }) =>
        item.attributes[ATTR.railVerdict] === 'transform' ||
        item.attributes[ATTR.status] === 'modified',
    )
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

  #isVital({ attributes }: Item): boolean {
    const trips = this.#vitalRoundTrips
    const [verdict, status] = [attributes[ATTR.railVerdict], attributes[ATTR.status]]
    if (status !== undefined) return status === 'blocked' || trips.has(attributes[ATTR.roundTripId])
    if (ATTR.approvalDecision in attributes) return true
    if (verdict !== 'block' && verdict !== 'error' && verdict !== 'ask') return false
    if (trips.size >= 2 * this.#capacity)
      for (const id of [...trips].slice(0, this.#capacity)) trips.delete(id)
    trips.add(attributes[ATTR.roundTripId])
    return true
  }
}

function byOrder(a: Queued, b: Queued): number {
  return a.order - b.order
}

function estimateBytes({ attributes, events = [], body }: Item): number {
  let bytes = 200 + (typeof body === 'string' ? body.length : 0)
  for (const each of events.length > 0
    ? [attributes, ...events.map((event) => event.attributes)]
    : [attributes]) {
    for (const key in each) bytes += key.length + sizeOf(each[key])
  }
  return bytes
}

function sizeOf(value: unknown): number {
  if (Array.isArray(value)) return value.reduce((sum, item) => sum + 1 + sizeOf(item), 0)
  return typeof value === 'string' ? Buffer.byteLength(value) : 8
}
