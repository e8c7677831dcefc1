/** Counts round trips, and each rail's verdicts in them. Every count is of round trips, however many checks one had. */
import type { Status } from '../verdict/status.js'
import type { RoundTrip } from './round-trips.js'
import { listAnswers, listRows, type Ruling } from './rows.js'
import { type Run, sumRuns } from './timeline.js'
import type { RailTokens } from './tokens.js'

export interface RailCounts {
  readonly name: string
  readonly type: string
  readonly mode: Ruling['mode']
  checked: number
  block: number
  transform: number
  error: number
  /** The round trips that it stopped: by a block, an error, or a question with no yes. */
  stopped: number
  /** The round trips in which it asked, and those of them in which a person said yes, or no. */
  ask: number
  approved: number
  denied: number
  /** Of the time that the rail took in one round trip. */
  p50Ms: number
  p95Ms: number
  /** Of the model calls that the rail made. */
  inputTokens: number
  outputTokens: number
  /** Of a monitor: the round trips that it would have blocked, and that nothing else did. */
  newBlocks?: number
  errors: { type: string; count: number; first: string; last: string }[]
}

/** A group of round trips that add the same to every count, with one of them as an example. */
export interface Alike extends Run {
  readonly trip: RoundTrip
}

export interface Counts {
  readonly roundTrips: Record<'total' | Status | 'failed' | 'unpaired' | 'unchecked', number>
  readonly rails: RailCounts[]
}

/** When a rail blocked or got no yes, and when it broke with each type of error. */
export interface RailTimes {
  readonly blocks: Run[]
  readonly errors: Map<string, Run[]>
  /** How many of its questions got each answer. One round trip can have several. */
  readonly answers: { approved: number; denied: number }
}

interface RailTally extends RailTimes {
  readonly counts: RailCounts
  readonly micros: number[]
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
    unchecked: 0,
  }
  readonly #rails = new Map<string, RailTally>()

  add(
    { trip, count, first, last }: Alike,
    verdicts: readonly { ruling: Ruling; micros: number }[],
    tokens: readonly RailTokens[],
  ): void {
    const { status } = trip
    const run = { first, last, count }
    this.#roundTrips.total += count
    this.#roundTrips[status] += count
    if (trip.failed) this.#roundTrips.failed += count
    if (trip.hasUnchecked) this.#roundTrips.unchecked += count
    for (const { ruling, micros } of verdicts) {
      const rail = this.#find(ruling)
      const { counts, errors } = rail
      const { verdict, errorType } = ruling
      counts.checked += count
      rail.micros.push(micros)
      if (verdict === 'allow') continue
      counts[verdict as 'block' | 'transform' | 'ask' | 'error'] += count
      const own = listRows(trip.rows, ruling)
      const answers = verdict === 'ask' ? listAnswers(trip.rows, own) : []
      for (const decision of ['approved', 'denied'] as const) {
        const { length } = answers.filter((answer) => answer?.verdict === decision)
        rail.answers[decision] += length * count
        counts[decision] += Math.min(1, length) * count
      }
      // If another rail blocks the reply, nobody is asked.
      const hasNoYes =
        ruling.mode === 'enforce' &&
        (status !== 'blocked' || trip.rail === ruling.name) &&
        answers.some((answer) => answer?.verdict !== 'approved')
      if (hasNoYes || (status === 'blocked' && own.some((row) => row.ruling.stop)))
        counts.stopped += count
      if (verdict === 'block' || hasNoYes) rail.blocks.push(run)
      if (verdict === 'block' && status !== 'blocked' && counts.newBlocks !== undefined)
        counts.newBlocks += count
      const type = errorType || '_OTHER'
      if (verdict === 'error' && !errors.get(type)?.push(run)) errors.set(type, [run])
    }
    for (const { rail, input, output } of tokens) {
      const { counts } = this.#find(rail)
      counts.inputTokens += input
      counts.outputTokens += output
    }
  }

  addUnpaired(count: number): void {
    this.#roundTrips.unpaired += count
  }

  get times(): Map<RailCounts, RailTimes> {
    return new Map([...this.#rails.values()].map((rail) => [rail.counts, rail]))
  }

  toCounts(): Counts {
    const rails = [...this.#rails.values()].map(({ counts, micros, errors }) => {
      const sorted = Float64Array.from(micros).sort()
      const percentile = (share: number) =>
        (sorted[Math.ceil(share * sorted.length) - 1] ?? 0) / 1000
      counts.errors = [...errors]
        .map(([type, runs]) => {
          const { count, first, last } = sumRuns(runs)
          return { type, count, first: toIso(first), last: toIso(last) }
        })
        .sort((a, b) => b.count - a.count || compare(a.type, b.type))
      return Object.assign(counts, { p50Ms: percentile(0.5), p95Ms: percentile(0.95) })
    })
    const countEnforced = (rail: RailCounts) => (rail.mode === 'enforce' ? countBlocks(rail) : 0)
    rails.sort(
      (a, b) =>
        countEnforced(b) - countEnforced(a) ||
        b.block - a.block ||
        b.error - a.error ||
        b.ask - a.ask ||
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
        stopped: 0,
        ask: 0,
        approved: 0,
        denied: 0,
        p50Ms: 0,
        p95Ms: 0,
        inputTokens: 0,
        outputTokens: 0,
      }
      rail = {
        counts: { ...counts, ...(mode === 'monitor' && { newBlocks: 0 }), errors: [] },
        micros: [],
        blocks: [],
        errors: new Map(),
        answers: { approved: 0, denied: 0 },
      }
      this.#rails.set(key, rail)
    }
    return rail
  }
}

/** A rail's blocks as a reader counts them, with the questions that got no yes. */
export function countBlocks({ block, stopped, error }: RailCounts): number {
  return Math.max(block, stopped - error)
}

export function findSame(
  { rails }: Counts,
  { name, type, mode }: Pick<RailCounts, 'name' | 'type' | 'mode'>,
) {
  return rails.find((rail) => rail.name === name && rail.type === type && rail.mode === mode)
}

export function toIso(ms: number): string {
  return new Date(ms).toISOString()
}

export function compare(a: string, b: string): number {
  return a < b ? -1 : Number(a > b)
}
