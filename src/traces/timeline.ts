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

/** A span of time, cut into equal steps of a round length. */
export class Timeline {
  readonly first: number
  readonly last: number
  readonly step: { readonly ms: number; readonly label: string }
  readonly #origin: number
  readonly #length: number

  constructor(times: readonly number[]) {
    this.first = times.reduce((a, b) => Math.min(a, b), times[0] ?? 0)
    this.last = times.reduce((a, b) => Math.max(a, b), 0)
    const least = (this.last - this.first) / (MAX_STEPS - 1)
    const days = Math.ceil(least / DAY)
    this.step = STEPS.find(({ ms }) => ms >= least) ?? { ms: days * DAY, label: `${days} d` }
    this.#origin = Math.floor(this.first / this.step.ms) * this.step.ms
    this.#length = times.length && this.#toIndex(this.last) + 1
  }

  /** How many of `times` fall in each step. */
  count(times: readonly number[]): number[] {
    const counts = new Uint32Array(this.#length)
    for (const time of times) (counts[this.#toIndex(time)] as number)++
    return [...counts]
  }

  /** When the step at `index` begins. */
  toStart(index: number): number {
    return this.#origin + index * this.step.ms
  }

  /** Sorted times, in runs with no long pause. */
  toRuns(times: readonly number[]): { first: number; last: number; count: number }[] {
    const pause = Math.min(this.step.ms, HOUR) / 2
    const runs: { first: number; last: number; count: number }[] = []
    for (const time of times) {
      const run = runs.at(-1)
      if (run && time - run.last <= pause) Object.assign(run, { last: time, count: run.count + 1 })
      else runs.push({ first: time, last: time, count: 1 })
    }
    return runs
  }

  toBuckets({
    all,
    blocked,
    error,
  }: Record<'all' | 'blocked' | 'error', readonly number[]>): Bucket[] {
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
