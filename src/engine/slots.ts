import { RailsClosedError } from './errors.js'
import { Queue } from './queue.js'

/**
 * What a request puts on its context. It is small, because a socket that the request opens keeps that context
 * alive.
 */
export interface Ticket {
  /** A request that is made from inside one that has a slot works on that slot, or it would wait for itself. */
  hasSlot: boolean
}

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

  /** `outer` is the request whose rail makes this one, if any. Such a request is accepted even after `close`. */
  accept(request: Ticket, outer: Ticket | undefined): void {
    if (this.#closed && !this.#accepted.has(outer))
      throw new RailsClosedError('railtrace: these rails are closed')
    this.#accepted.add(request)
  }

  leave(request: Ticket): void {
    if (this.#accepted.delete(request) && this.#accepted.size === 0) this.#onIdle?.()
  }

  close(): Promise<void> {
    return (this.#closed ??= new Promise((resolve) => {
      if (this.#accepted.size === 0) resolve()
      else this.#onIdle = resolve
    }))
  }
}
