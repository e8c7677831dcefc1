import type { Context } from '@opentelemetry/api'
import type { Queue } from './queue.js'
import type { Slots, Ticket } from './slots.js'

/** One request's use of the engine's slots. */
export class SlotHolder {
  /** The request's context. A request that a rail makes finds this one's slot through it. */
  readonly context: Context
  waitedSeconds = 0
  /** Whether the request has got past the queue. */
  hasBegun = false

  readonly #slots: Slots
  readonly #signal: AbortSignal
  readonly #ticket: Ticket = { hasSlot: false }
  readonly #outer: Ticket | undefined
  readonly #keeps: 'calls' | 'streams' | undefined
  #isAccepted = false
  #release: (() => void) | undefined

  /** `keeps` names the queue of which the request holds a slot until it ends. */
  constructor(
    slots: Slots,
    parent: Context,
    signal: AbortSignal,
    keeps: 'calls' | 'streams' | undefined,
  ) {
    this.context = parent.setValue(slots.key, this.#ticket)
    this.#slots = slots
    this.#signal = signal
    this.#outer = parent.getValue(slots.key) as Ticket | undefined
    this.#keeps = keeps
  }

  /** @throws RailsClosedError, or RailsBusyError. */
  accept(): Promise<void> | undefined {
    this.#signal.throwIfAborted()
    if (this.#isAccepted) return undefined
    this.#slots.accept(this.#ticket, this.#outer)
    this.#isAccepted = true
    return this.#keeps && this.#take(this.#slots[this.#keeps], false)
  }

  /** Runs `work` in a slot. A request that `isUnderWay` waits for one however long the queue is, since its reply has been paid for. */
  run<T>(work: () => Promise<T>, isUnderWay: boolean): Promise<T> {
    if (this.#ticket.hasSlot) return work()
    return (async () => {
      try {
        await this.#take(this.#slots.calls, isUnderWay)
        return await work()
      } finally {
        this.#free()
      }
    })()
  }

  /** Gives the slot up while `work` waits for a person, and then takes one again. */
  async pause<T>(work: () => Promise<T>): Promise<T> {
    if (!this.#ticket.hasSlot) return work()
    this.#free()
    const result = await work()
    await this.#take(this.#slots[this.#keeps ?? 'calls'], true)
    return result
  }

  leave(): void {
    this.#free()
    this.#slots.leave(this.#ticket)
  }

  #take(queue: Queue, isUnderWay: boolean): Promise<void> | undefined {
    const hold = (release?: () => void) => {
      this.#release = release
      this.#ticket.hasSlot = this.hasBegun = true
    }
    const slot = this.#outer?.hasSlot ? undefined : queue.acquire(this.#signal, isUnderWay)
    if (!(slot instanceof Promise)) return void hold(slot)
    const start = performance.now()
    return slot.then((release) => {
      hold(release)
      this.waitedSeconds += (performance.now() - start) / 1000
      if (this.#signal.aborted) this.#free()
      this.#signal.throwIfAborted()
    })
  }

  #free(): void {
    this.#ticket.hasSlot = false
    this.#release?.()
    this.#release = undefined
  }
}
