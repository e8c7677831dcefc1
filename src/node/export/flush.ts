import type { Queued } from './queue.js'

/** How long a flush waits for a backend that says when to come back. */
const ASKED_PATIENCE_MS = 5000

/** A wait for the items that had come when it began. Its timer keeps the process alive. */
export class Flush {
  /** The `order` of the first item that it does not wait for. */
  readonly before: number
  readonly #onEnd: (hasGivenUp: boolean) => void
  #remaining: number
  #timer: NodeJS.Timeout | undefined
  #mayBeAsked = true

  constructor(before: number, count: number, onEnd: (hasGivenUp: boolean) => void) {
    this.before = before
    this.#remaining = count
    this.#onEnd = onEnd
  }

  /** Gives up after `ms`, unless this is called again. */
  waitFor(ms: number): void {
    clearTimeout(this.#timer)
    this.#timer = setTimeout(this.#onEnd, ms, true)
  }

  /** Waits longer, once, for a backend that has asked for a short pause. */
  allowPause(pauseMs: number, patienceMs: number): void {
    if (!this.#mayBeAsked || pauseMs > ASKED_PATIENCE_MS) return
    this.#mayBeAsked = false
    this.waitFor(pauseMs + patienceMs)
  }

  /** Hears that these items were delivered or lost. */
  settle(entries: readonly Queued[]): void {
    for (const { order } of entries) if (order < this.before) this.#remaining--
    if (this.#remaining > 0) return
    clearTimeout(this.#timer)
    this.#onEnd(false)
  }
}
