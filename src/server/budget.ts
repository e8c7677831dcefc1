/** Bounds the requests and replies that the process holds at once. */
import { getHeapStatistics } from 'node:v8'
import { HttpError } from './errors.js'

/** As text, parsed, masked and sent on, a body takes up to eight times its bytes. */
const BUDGET = Math.min(128 * 2 ** 20, getHeapStatistics().heap_size_limit / 12)
/** Ordinary requests are still served while large ones use the budget up, to a quarter beyond it. */
export const SMALL = 64 * 1024

let inFlight = 0

/** One request's bytes. A request that is alone always fits. */
export class Reservation {
  #bytes = 0
  #isOver = false

  /** @throws HttpError 503 if so many more do not fit. Those that it held are then free for the others. */
  assertRoom(bytes: number): void {
    const limit = this.#bytes + bytes <= SMALL ? 1.25 * BUDGET : BUDGET
    if (inFlight + bytes <= limit || inFlight - this.#bytes < 1) return
    this.release()
    throw new HttpError(503, 'unavailable', 'The server holds too many bytes of other requests.', {
      'retry-after': '1',
    })
  }

  /** A negative count gives bytes back. */
  add(bytes: number): void {
    if (this.#isOver) return
    if (bytes > 0) this.assertRoom(bytes)
    this.#bytes += bytes
    inFlight += bytes
  }

  get size(): number {
    return this.#bytes
  }

  /** Keeps only this share of what it has. */
  shrink(share: number): void {
    this.add(-Math.floor(this.#bytes * (1 - share)))
  }

  release(): void {
    inFlight -= this.#bytes
    this.#bytes = 0
    this.#isOver = true
  }
}
