import type { Context } from '@opentelemetry/api'
import { gravity } from '../verdict/status.js'
import type { CheckEnding, RailCheck } from './check.js'
import { type RailSpan, startRailSpan } from './rail-span.js'

/**
 * The one span for a rail's checks of earlier messages. Clients resend the whole conversation with
 * each turn, so a span for each would make spans grow with the square of the turns.
 */
export class HistorySpan {
  readonly #parent: Context
  #span: RailSpan | undefined
  #gravest: { ending: CheckEnding; given: unknown } | undefined
  #count = 0

  constructor(parent: Context) {
    this.#parent = parent
  }

  /** The span under which `check` runs. */
  open({ name, type, mode }: RailCheck): RailSpan {
    return (this.#span ??= startRailSpan(
      { name, type, mode, byEngine: true, earlier: true },
      this.#parent,
    ))
  }

  /** Counts a check. A block or an error gets a span of its own, which names its message. */
  add(check: RailCheck, ending: CheckEnding): void {
    if (ending.verdict === 'block' || ending.verdict === 'error') {
      if (this.#count > 0) startRailSpan(check, this.#parent).end(ending)
      else {
        this.#span?.narrowTo(check).end(ending)
        this.#span = undefined
      }
      return
    }
    this.#count++
    if (!this.#gravest || gravity(ending.verdict) > gravity(this.#gravest.ending.verdict))
      this.#gravest = { ending, given: check.given }
    const { name, type, mode } = check
    this.#span?.narrowTo(
      this.#count === 1 ? check : { name, type, mode, given: this.#gravest.given },
    )
  }

  end(): void {
    if (!this.#span || !this.#gravest) return
    this.#span.checkCount = this.#count
    this.#span.end(this.#gravest.ending)
    this.#span = undefined
  }
}
