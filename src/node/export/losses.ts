import { warn } from '../../util/terminal.js'
import { describeCount, type Signal } from './signals.js'
import { countUnsettled } from './workers.js'

/** Long enough for a burst to be reported with its whole size. */
const FIRST_REPORT_MS = 1000
const NEXT_REPORT_MS = 10_000

/** Counts what was lost, and reports it by cause: after a second, and then at most every ten. */
export class Losses {
  readonly #signal: Signal
  readonly #target: string
  readonly #counts = new Map<string, number>()
  #timer: NodeJS.Timeout | undefined
  #reportedAt = Number.NEGATIVE_INFINITY

  constructor(signal: Signal, target: string) {
    this.#signal = signal
    this.#target = target
  }

  add(count: number, cause: string): void {
    if (count === 0) return
    this.#counts.set(cause, (this.#counts.get(cause) ?? 0) + count)
    if (this.#timer) return
    const wait = Math.max(FIRST_REPORT_MS, this.#reportedAt + NEXT_REPORT_MS - performance.now())
    this.#timer = setTimeout(() => this.report(), wait).unref()
  }

  /** Reports now, unless the last report was less than ten seconds ago. */
  reportIfDue(): void {
    if (performance.now() >= this.#reportedAt + NEXT_REPORT_MS) this.report()
  }

  report(): void {
    clearTimeout(this.#timer)
    this.#timer = undefined
    for (const [cause, count] of this.#counts) {
      warn(`dropped ${describeCount(this.#signal, count)} on the way to ${this.#target}: ${cause}`)
      countUnsettled(this.#signal, -count)
      this.#reportedAt = performance.now()
    }
    this.#counts.clear()
  }
}
