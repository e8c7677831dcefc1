import type { Context } from '@opentelemetry/api'
import { gravity } from '../verdict/status.js'
import type { CheckEnding, RailCheck } from './check.js'
import { type RailSpan, startRailSpan } from './rail-span.js'

interface Ended {
  readonly check: RailCheck
  readonly ending: CheckEnding
}

/**
 * The one span for a rail's checks of earlier texts. Clients resend the whole conversation with each
 * turn, so a span for each would make spans grow with the square of the turns.
 */
export class HistorySpan {
  readonly #parent: Context
  /** How many texts it stands for, also those whose answer was remembered. */
  #count: number
  #span: RailSpan | undefined
  #gravest: Ended | undefined
  /** The first block and the first error. Each gets a span of its own, which names its message. */
  readonly #apart = new Map<string, Ended>()

  constructor(parent: Context, count: number) {
    this.#parent = parent
    this.#count = count
  }

  /** The span under which `check` runs. */
  open({ name, type, mode, version }: RailCheck): RailSpan {
    return (this.#span ??= startRailSpan(
      { name, type, mode, version, byEngine: true, earlier: true },
      this.#parent,
    ))
  }

  add(check: RailCheck, ending: CheckEnding): void {
    const { verdict } = ending
    if (verdict === 'block' || verdict === 'error') {
      this.#count--
      if (!this.#apart.has(verdict) || ending.stop) this.#apart.set(verdict, { check, ending })
    } else if (!this.#gravest || gravity(verdict) > gravity(this.#gravest.ending.verdict))
      this.#gravest = { check, ending }
  }

  end(): void {
    const span = this.#span
    const apart = [...this.#apart.values()]
    const own = this.#gravest ?? apart.shift()
    if (!span || !own) return
    for (const { check, ending } of apart) startRailSpan(check, this.#parent).end(ending)
    const { name, type, mode, given } = own.check
    if (this.#gravest) span.checkCount = this.#count
    span
      .narrowTo(this.#gravest && this.#count > 1 ? { name, type, mode, given } : own.check)
      .end(own.ending)
  }
}
