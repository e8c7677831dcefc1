import { currentInstruments, measure } from '../telemetry/metrics.js'
import { onAbort } from '../util/abort.js'
import { RailsBusyError } from './errors.js'

/**
 * A bounded first-in, first-out semaphore. It hands out slots and never runs anyone's code, so each
 * caller resumes in its own async context and nothing passes from one to the next.
 */
export class Queue {
  readonly #concurrency: number
  readonly #maxWaiting: number
  readonly #busyMessage: string
  readonly #waiting = new Set<() => void>()
  /** One iterator is kept, since a new one would have to skip all deleted entries each time. */
  readonly #next = this.#waiting.values()
  #active = 0

  constructor(concurrency: number, maxWaiting: number, busyMessage: string) {
    this.#concurrency = concurrency
    this.#maxWaiting = maxWaiting
    this.#busyMessage = busyMessage
  }

  /**
   * Gives the function that frees the caller's slot, at once or when it has one. An abort leaves the queue.
   * @throws RailsBusyError if too many are waiting, unless the caller's request `isAccepted` already.
   */
  acquire(signal: AbortSignal, isAccepted = false): (() => void) | Promise<() => void> {
    if (this.#active < this.#concurrency) return this.#take()
    const instruments = currentInstruments()
    if (this.#waiting.size >= this.#maxWaiting && !isAccepted) {
      measure(instruments, ({ queueRejections }) => queueRejections.add(1))
      throw new RailsBusyError(`railtrace: ${this.#busyMessage}`)
    }
    return new Promise((resolve, reject) => {
      const leave = () => {
        this.#waiting.delete(admit)
        measure(instruments, ({ queueDepth }) => queueDepth.add(-1))
      }
      const admit = () => {
        stopListening()
        leave()
        resolve(this.#take())
      }
      this.#waiting.add(admit)
      measure(instruments, ({ queueDepth }) => queueDepth.add(1))
      const stopListening = onAbort(signal, (reason) => {
        leave()
        reject(reason)
      })
    })
  }

  #take(): () => void {
    const instruments = currentInstruments()
    this.#active++
    measure(instruments, ({ queueActive }) => queueActive.add(1))
    return () => {
      this.#active--
      measure(instruments, ({ queueActive }) => queueActive.add(-1))
      if (this.#waiting.size > 0) this.#next.next().value?.()
    }
  }
}
