/** A request's numbered masks, and what later requests of its conversation have to know of them. */
import type { Prompt } from '../content/prompt.js'
import { type Pair, Vault } from '../content/vault.js'
import type { Held } from './memory.js'

export class Restorer {
  readonly #held: Held
  #vault: Vault | undefined

  constructor(held: Held) {
    this.#held = held
  }

  get vault(): Vault | undefined {
    return this.#vault
  }

  open(prompt: Prompt): Vault {
    if (this.#vault) return this.#vault
    const { fields, hiddenHistory } = prompt
    const vault = new Vault(fields, hiddenHistory !== undefined)
    this.#vault = vault
    const known =
      hiddenHistory === undefined ? undefined : this.#held.get<Pair[]>('values', hiddenHistory)
    vault.learn(known ?? [])
    for (const { role, kind, toolCall, original } of fields) {
      if (role !== 'assistant' || kind === 'beside') continue
      vault.learn(this.#held.get<Pair[]>('restored', toolCall?.id ?? original.text) ?? [], true)
    }
    return vault
  }

  close(prompt: Prompt): void {
    const { hiddenHistory } = prompt
    // A request that runs beside this one may have added values since.
    if (hiddenHistory !== undefined)
      this.#vault?.learn(this.#held.get('values', hiddenHistory) ?? [])
    this.#vault?.close(prompt.fields)
    if (hiddenHistory !== undefined) this.keep([hiddenHistory])
  }

  /** Remembers the values under the provider's names for a turn that it holds. */
  keep(names: readonly unknown[]): void {
    if (names.length > 0 && this.#vault?.isEmpty === false)
      this.#held.set('values', names, this.#vault.pairs)
  }

  /**
   * Remembers the restored values, so that they are masked again when the client sends this text or this call
   * back.
   */
  noteRestored(name: string, pairs: ReadonlyMap<string, string>): void {
    if (pairs.size > 0) this.#held.set('restored', [name], [...pairs])
  }
}
