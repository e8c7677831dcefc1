const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000]
const MAX_STEPS = 32

const STEPS = [
  ...[1, 2, 5, 15, 30].map((count) => ({ ms: count * MINUTE, label: `${count} min` })),
  ...[1, 2, 6, 12].map((count) => ({ ms: count * HOUR, label: `${count} h` })),
]

export interface Bucket {
  /** ISO 8601, in UTC. */
  readonly start: string
  readonly total: number
  readonly blocked: number
  /** Round trips that ended in an error, such as the model's. */
  readonly error: number
}

/** A number of round trips, with the start times of the first and the last. */
export interface Run {
  readonly first: number
  readonly last: number
  readonly count: number
}

/** A span of time, cut into equal steps of a round length. */
export class Timeline {
  readonly first: number
  readonly last: number
  readonly step: { readonly ms: number; readonly label: string }
  /** A longer pause ends an outage. The length of a step is a multiple of this. */
  readonly pause: number
  readonly #origin: number
  readonly #length: number

  constructor(runs: readonly Run[]) {
    this.first = runs.reduce((time, { first }) => Math.min(time, first), runs[0]?.first ?? 0)
    this.last = runs.reduce((time, { last }) => Math.max(time, last), 0)
    const least = (this.last - this.first) / (MAX_STEPS - 1)
    const days = Math.ceil(least / DAY)
    this.step = STEPS.find(({ ms }) => ms >= least) ?? { ms: days * DAY, label: `${days} d` }
    this.pause = Math.min(this.step.ms, HOUR) / 2
    this.#origin = Math.floor(this.first / this.step.ms) * this.step.ms
    this.#length = runs.length && this.#toIndex(this.last) + 1
  }

  /** How many round trips fall in each step. */
  count(runs: readonly Run[]): number[] {
    const counts = new Float64Array(this.#length)
    for (const { first, count } of runs) (counts[this.#toIndex(first)] as number) += count
    return [...counts]
  }

  /** When the step at `index` begins. */
  toStart(index: number): number {
    return this.#origin + index * this.step.ms
  }

  /** Joins the runs that have no long pause between them. */
  join(runs: readonly Run[]): Run[] {
    const joined: Run[] = []
    for (const run of runs.toSorted((a, b) => a.first - b.first)) {
      const before = joined.at(-1)
      const continues = before !== undefined && run.first - before.last <= this.pause
      if (continues) joined[joined.length - 1] = sumRuns([before, run])
      else joined.push(run)
    }
    return joined
  }

  toBuckets({
    all,
    blocked,
    error,
  }: Record<'all' | 'blocked' | 'error', readonly Run[]>): Bucket[] {
    const [blocks, errors] = [this.count(blocked), this.count(error)]
    return this.count(all).map((total, index) => ({
      start: new Date(this.toStart(index)).toISOString(),
      total,
      blocked: blocks[index] as number,
      error: errors[index] as number,
    }))
  }

  #toIndex(time: number): number {
    return Math.floor((time - this.#origin) / this.step.ms)
  }
}

export function sumRuns(runs: readonly Run[]): Run {
  return runs.reduce(
    (sum, { first, last, count }) => ({
      first: Math.min(sum.first, first),
      last: Math.max(sum.last, last),
      count: sum.count + count,
    }),
    { first: Number.POSITIVE_INFINITY, last: 0, count: 0 },
  )
}
