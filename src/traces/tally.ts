/** Counts round trips, and each rail's verdicts in them. Every count is of round trips, however many checks one had. */
import type { Status } from '../verdict/status.js'
import type { RoundTrip } from './round-trips.js'
import type { Ruling } from './rows.js'

export interface RailCounts {
  readonly name: string
  readonly type: string
  readonly mode: Ruling['mode']
  checked: number
  block: number
  transform: number
  error: number
  /** Of the time that the rail took in one round trip. */
  p50Ms: number
  p95Ms: number
  /** Of a monitor: the round trips that it would have blocked, and that nothing else did. */
  newBlocks?: number
  errors: { type: string; count: number; first: string; last: string }[]
}

export interface Counts {
  readonly roundTrips: Record<'total' | Status | 'failed' | 'unpaired', number>
  readonly rails: RailCounts[]
}

interface RailTally {
  readonly counts: RailCounts
  readonly micros: number[]
  /** When it blocked or broke. */
  readonly hits: number[]
  readonly errors: Map<string, { count: number; first: number; last: number }>
}

export class Tally {
  readonly #roundTrips = {
    total: 0,
    passed: 0,
    modified: 0,
    blocked: 0,
    cancelled: 0,
    rejected: 0,
    error: 0,
    failed: 0,
    unpaired: 0,
  }
  readonly #rails = new Map<string, RailTally>()

  add(trip: RoundTrip, verdicts: readonly { ruling: Ruling; micros: number }[]): void {
    const { status, start } = trip
    this.#roundTrips.total++
    this.#roundTrips[status]++
    this.#roundTrips.failed += Number(trip.failed)
    for (const { ruling, micros } of verdicts) {
      const { counts, errors, ...rail } = this.#find(ruling)
      const { verdict, errorType } = ruling
      counts.checked = rail.micros.push(micros)
      if (verdict === 'allow') continue
      counts[verdict as 'block' | 'transform' | 'error']++
      if (verdict !== 'transform') rail.hits.push(start)
      if (verdict === 'block' && status !== 'blocked' && counts.newBlocks !== undefined)
        counts.newBlocks++
      if (verdict !== 'error') continue
      const { count, first, last } = errors.get(errorType) ?? {
        count: 0,
        first: start,
        last: start,
      }
      errors.set(errorType, {
        count: count + 1,
        first: Math.min(first, start),
        last: Math.max(last, start),
      })
    }
  }

  addUnpaired(): void {
    this.#roundTrips.unpaired++
  }

  /** When each rail blocked or broke. */
  get hits(): [RailCounts, number[]][] {
    return [...this.#rails.values()].map(({ counts, hits }) => [counts, hits])
  }

  toCounts(): Counts {
    const rails = [...this.#rails.values()].map(({ counts, micros, errors }) => {
      const sorted = Float64Array.from(micros).sort()
      const percentile = (share: number) =>
        (sorted[Math.ceil(share * sorted.length) - 1] as number) / 1000
      counts.errors = [...errors]
        .map(([type, { count, first, last }]) => ({
          type: type || '_OTHER',
          count,
          first: toIso(first),
          last: toIso(last),
        }))
        .sort((a, b) => b.count - a.count || compare(a.type, b.type))
      return Object.assign(counts, { p50Ms: percentile(0.5), p95Ms: percentile(0.95) })
    })
    rails.sort(
      (a, b) =>
        b.block - a.block ||
        b.error - a.error ||
        b.transform - a.transform ||
        compare(a.name + a.type + a.mode, b.name + b.type + b.mode),
    )
    return { roundTrips: this.#roundTrips, rails }
  }

  #find({ name, type, mode }: Ruling): RailTally {
    const key = `${type} ${mode} ${name}`
    let rail = this.#rails.get(key)
    if (!rail) {
      const counts = {
        name,
        type,
        mode,
        checked: 0,
        block: 0,
        transform: 0,
        error: 0,
        p50Ms: 0,
        p95Ms: 0,
      }
      rail = {
        counts: { ...counts, ...(mode === 'monitor' && { newBlocks: 0 }), errors: [] },
        micros: [],
        hits: [],
        errors: new Map(),
      }
      this.#rails.set(key, rail)
    }
    return rail
  }
}

export function toIso(ms: number): string {
  return new Date(ms).toISOString()
}

export function compare(a: string, b: string): number {
  return a < b ? -1 : Number(a > b)
}
