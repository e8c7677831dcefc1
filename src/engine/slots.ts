import { RailsClosedError } from './errors.js'
import { Queue } from './queue.js'

/** Decides which requests an engine runs, and when. */
export class Slots {
  /** The context key of a running request. It is per engine: a slot in one gives no rights in another. */
  readonly key = Symbol('railtrace.request')
  readonly calls: Queue
  readonly streams: Queue
  readonly #accepted = new Set<unknown>()
  #closed: Promise<void> | undefined
  #onIdle: (() => void) | undefined

  constructor({ concurrency, maxWaiting }: { concurrency: number; maxWaiting: number }) {
    const full = `the queue is full (${concurrency} running, ${maxWaiting} waiting)`
    this.calls = new Queue(concurrency, maxWaiting, full)
    this.streams = new Queue(concurrency, 0, `too many open streams (${concurrency})`)
  }

  /**
   * Accepts `request`, and says whether it needs a slot. One that is made from inside the running
   * request `outer` works on that one's slot, or it would wait for itself.
   */
  accept(request: object, outer: unknown): boolean {
    const nested = this.#accepted.has(outer)
    if (this.#closed && !nested) throw new RailsClosedError('railtrace: these rails are closed')
    this.#accepted.add(request)
    return !nested
  }

  leave(request: object): void {
    if (this.#accepted.delete(request) && this.#accepted.size === 0) this.#onIdle?.()
  }

  close(): Promise<void> {
    return (this.#closed ??= new Promise((resolve) => {
      if (this.#accepted.size === 0) resolve()
      else this.#onIdle = resolve
    }))
  }
}
