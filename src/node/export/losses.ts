import { warn } from '../../util/terminal.js'

/** Long enough for a burst to be reported with its whole size. */
const FIRST_REPORT_MS = 1000
const NEXT_REPORT_MS = 10_000

/** Counts the spans that were lost, and reports them by cause: within a second, then every ten. */
export class Losses {
  readonly #target: string
  readonly #counts = new Map<string, number>()
  #timer: NodeJS.Timeout | undefined
  #reportedAt = Number.NEGATIVE_INFINITY

  constructor(target: string) {
    this.#target = target
  }

  add(count: number, cause: string): void {
    if (count === 0) return
    this.#counts.set(cause, (this.#counts.get(cause) ?? 0) + count)
    if (this.#timer) return
    const wait = Math.max(FIRST_REPORT_MS, this.#reportedAt + NEXT_REPORT_MS - performance.now())
    this.#timer = setTimeout(() => this.report(), wait).unref()
  }

  report(): void {
    clearTimeout(this.#timer)
    this.#timer = undefined
    for (const [cause, count] of this.#counts) {
      warn(`dropped ${countSpans(count)} on the way to ${this.#target}: ${cause}`)
      this.#reportedAt = performance.now()
    }
    this.#counts.clear()
  }
}

export function countSpans(count: number): string {
  return `${count} span${count === 1 ? '' : 's'}`
}
