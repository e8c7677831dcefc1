/** The turns of a conversation that the provider holds. Each is a fact with its own new tokens, and a link to the turn before. */
import type { Prompt } from '../content/prompt.js'
import type { Hidden } from '../content/vault.js'
import type { Facts } from './facts.js'

interface Turn {
  /** The first name that the provider gave it. Another, such as a conversation's, may move on to a later turn. */
  readonly id: string
  readonly previous: readonly string[]
  readonly hidden: readonly Hidden[]
}

export class HeldTurns {
  /** The tokens that this turn adds. */
  readonly hidden: Hidden[] = []

  readonly #facts: Facts
  /** The turns that the request continues from. */
  readonly #previous = new Set<string>()
  readonly #names = new Set<string>()
  #id: string | undefined

  constructor(facts: Facts) {
    this.#facts = facts
  }

  /** Reports the tokens of each turn that `prompt` names, and of all turns before those, with that name's message. */
  load({ heldTurns }: Prompt, onHidden: (hidden: Hidden, index: number) => void): void {
    const seen = new Set<string>()
    let last: string | undefined
    for (const [name, index] of heldTurns) {
      const named = this.#facts.get<Turn>('turn', name)
      last = named?.id ?? name
      if (!named || seen.has(last)) continue
      const chain = [named]
      seen.add(last)
      for (const { previous } of chain) {
        for (const id of previous) {
          this.#previous.delete(id)
          const turn = seen.has(id) ? undefined : this.#facts.get<Turn>('turn', id)
          seen.add(id)
          if (turn) chain.push(turn)
        }
      }
      this.#previous.add(last)
      for (const turn of chain.reverse()) for (const hidden of turn.hidden) onHidden(hidden, index)
    }
    // Another replica may know the turn that this one does not.
    if (last !== undefined) this.#previous.add(last)
  }

  /** Writes this turn under the provider's names for it. The name of its `conversation`, if any, moves on to it. */
  keep(given: readonly unknown[], conversation?: unknown): void {
    const own = given
      .filter(Boolean)
      .map(String)
      .filter((name) => !this.#previous.has(name))
    this.#id ??= own[0]
    if (this.#id === undefined) return
    if (conversation) {
      this.#previous.delete(String(conversation))
      own.push(String(conversation))
    }
    const names = own.filter((name) => !this.#names.has(name))
    if (names.length === 0) return
    for (const name of names) this.#names.add(name)
    const turn: Turn = { id: this.#id, previous: [...this.#previous], hidden: this.hidden }
    this.#facts.set('turn', names, turn)
  }

  get isKept(): boolean {
    return this.#id !== undefined
  }

  /** Notes which file a call of this turn reads. The request with its result will not show the call. */
  keepFile(callId: string, file: string): void {
    this.#facts.set('file', [[this.#id, callId]], file)
  }

  findFile(callId: unknown): string | undefined {
    return [...this.#previous]
      .map((id) => this.#facts.get<string>('file', [id, callId]))
      .find(Boolean)
  }
}
