/** A request's numbered masks, and what later requests of its conversation have to know of them. */
import type { Prompt } from '../content/prompt.js'
import { type Pair, Vault } from '../content/vault.js'
import { digest, type Held } from './memory.js'

/**
 * Replayed reasoning may quote the tokens of an earlier request. That request is looked for among this many
 * replies.
 */
const MAX_REPLIES_BACK = 8

export class Restorer {
  readonly #held: Held
  #prompt: Prompt | undefined
  #vault: Vault | undefined
  /** Set once the request's values have to outlast it. */
  #carriesOn = false

  constructor(held: Held) {
    this.#held = held
  }

  get vault(): Vault | undefined {
    return this.#vault
  }

  open(prompt: Prompt): Vault {
    if (this.#vault) return this.#vault
    const { fields, hiddenHistory, messages } = prompt
    const vault = new Vault(fields, hiddenHistory !== undefined)
    ;[this.#prompt, this.#vault] = [prompt, vault]
    let known =
      hiddenHistory === undefined ? undefined : this.#held.get<Pair[]>('values', hiddenHistory)
    // Replayed reasoning still has its tokens. They keep their values if this process remembers the request that
    // made them.
    const replies =
      vault.taken.size > 0
        ? messages.flatMap(({ role }, at) => (role === 'assistant' ? at : []))
        : []
    for (const at of replies.slice(-MAX_REPLIES_BACK).reverse())
      known ??= this.#held.get('values', this.#nameUpTo(at))
    this.#carriesOn = known !== undefined && vault.taken.size > 0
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
    if (this.#carriesOn) this.keepForReasoning()
  }

  /** Remembers the values under the provider's names for a turn that it holds. */
  keep(names: readonly unknown[]): void {
    if (names.length > 0 && this.#vault?.isEmpty === false)
      this.#held.set('values', names, this.#vault.pairs)
  }

  /** For a reply that leaves with tokens in it. */
  keepForReasoning(): void {
    if (this.#vault?.isEmpty === false) this.keep([this.#nameUpTo(Number.POSITIVE_INFINITY)])
  }

  /**
   * Remembers the restored values, so that they are masked again when the client sends this text or this call
   * back.
   */
  noteRestored(name: string, pairs: ReadonlyMap<string, string>): void {
    if (pairs.size > 0) this.#held.set('restored', [name], [...pairs])
  }

  /** A name for what the user and the tools had said before the message `end`. */
  #nameUpTo(end: number): string {
    const said = (this.#prompt?.fields ?? []).filter(
      ({ role, kind, index = end }) =>
        index < end && kind === 'said' && (role === 'user' || role === 'tool'),
    )
    return digest(said.map(({ original }) => original.text).join('\0'))
  }
}
