/**
 * Hides what the data rails find in one prompt. While they run, a token has an interim number. `close` hides the
 * values' other copies, and then gives the real numbers, which depend on the text that is left.
 */
import type { Field } from './field.js'
import { KnownValues, type Reach } from './known-values.js'
import { Numbering } from './numbering.js'
import type { Prompt } from './prompt.js'
import { readLabel, replaceTokens, toTokenLabel } from './tokens.js'
import type { Hidden, Vault } from './vault.js'

/** How a rail hides a value: behind its fixed `mask` if it has one, else behind a token. */
export interface Hiding {
  readonly label: string
  readonly restores: boolean
  readonly mask?: string | undefined
}

const FIRST_INTERIM = 100_001

export class Masking {
  readonly numbering: Numbering

  readonly #prompt: Prompt
  readonly #vault: Vault
  readonly #values = new KnownValues()
  /**
   * For each value: how its copies are hidden, and from which turn on. Earlier turns have been sent, and stay as they
   * were.
   */
  readonly #copies = new Map<string, { hiding: Hiding; turn: number }>()
  /** The values that some rail withholds. */
  readonly #withheld = new Set<string>()
  /** By label: the interim token of each value, and the next number to try. */
  readonly #interim = new Map<string, { tokens: Map<string, string>; next: number }>()
  /** The value of each interim token. */
  readonly #interimValues = new Map<string, string>()

  constructor(prompt: Prompt, vault: Vault, key: string | undefined) {
    this.#prompt = prompt
    this.#vault = vault
    this.numbering = new Numbering(prompt, vault, key, (text) =>
      this.#replaceInterim(text, (token) => `[${readLabel(token)}]`),
    )
  }

  /** Gives the mask or the interim token for a value that was found in `field`. */
  hide(field: Field, value: string, hiding: Hiding): string {
    if (field.kind !== 'identity') this.hideCopies(value, hiding, field.index)
    return this.#toStandIn(field, value, hiding)
  }

  /** Has `close` hide each copy of `value`, from the turn of the message `index` on. */
  hideCopies(value: string, hiding: Hiding, index: number | undefined): void {
    if (!hiding.restores && hiding.mask === undefined) this.#withheld.add(value)
    const turn = this.#prompt.findTurn(index)
    if ((this.#copies.get(value)?.turn ?? Number.POSITIVE_INFINITY) <= turn) return
    this.#copies.set(value, { hiding, turn })
    this.#values.add(value)
  }

  /** Adds the tokens to the vault. Returns each token that is new to the vault, or that was read from a new file. */
  close(findFile: (field: Field) => string | undefined): Hidden[] {
    this.hideAllCopies()
    if (this.#interimValues.size === 0) return []
    const added = this.#number()
    for (const field of this.#prompt.fields.filter(({ isChanged }) => isChanged)) {
      const withheld = new Set<Hidden>()
      const text = this.#replaceInterim(field.text, (_, value) => {
        const hidden = this.#vault.findByValue(value) as Hidden
        if (!hidden.restores) withheld.add(hidden)
        return hidden.token
      })
      field.set(text, field.masks)
      const file = withheld.size > 0 && findFile(field)
      for (const hidden of file ? withheld : []) {
        if (hidden.files?.includes(file as string)) continue
        added.push({ ...hidden, files: [file as string] })
        this.#vault.add(added.at(-1) as Hidden)
      }
    }
    return added
  }

  hideAllCopies(): void {
    let isPastMessages = false
    for (const field of this.#copies.size + this.#vault.size > 0 ? this.#prompt.fields : []) {
      isPastMessages ||= field.index !== undefined
      // No provider caches the settings that follow the messages, so hiding every copy in them breaks no prompt cache.
      const isFree = isPastMessages && field.index === undefined
      this.#hideCopiesIn(
        field,
        isFree ? Number.POSITIVE_INFINITY : this.#prompt.findTurn(field.index),
      )
    }
  }

  #hideCopiesIn(field: Field, turn: number): void {
    const findOwn = (value: string) => {
      const own = this.#copies.get(value)
      return own && own.turn <= turn ? own.hiding : undefined
    }
    const findKnown = (value: string) => {
      const { token, restores } = this.#vault.findByValue(value) as Hidden
      return { label: readLabel(token), restores }
    }
    const hide = (
      text: string,
      values: KnownValues,
      find: (value: string) => Hiding | undefined,
    ) => {
      // A token may have been restored in the middle of a word, so a reply is searched inside words too.
      const reach: Reach = (value) => {
        const hiding = find(value)
        return hiding && (hiding.restores && field.role === 'assistant' ? 'anywhere' : 'as a word')
      }
      return values.hide(text, reach, (value) =>
        this.#toStandIn(field, value, find(value) as Hiding),
      )
    }
    const text = hide(field.text, this.#values, findOwn)
    field.set(
      this.#prompt.sendsOnlyNew ? hide(text, this.#vault.values, findKnown) : text,
      field.masks,
    )
  }

  #toStandIn(field: Field, value: string, { label, mask }: Hiding): string {
    if (field.kind === 'identity') return this.numbering.toPseudonym(value)
    if (mask !== undefined) return mask
    const name = toTokenLabel(label)
    const ofLabel = this.#interim.get(name) ?? { tokens: new Map(), next: FIRST_INTERIM }
    let token = ofLabel.tokens.get(value)
    if (token !== undefined) return token
    do token = `[${name}_${ofLabel.next++}]`
    while (this.numbering.quoted.has(token))
    ofLabel.tokens.set(value, token)
    this.#interim.set(name, ofLabel)
    this.#interimValues.set(token, value)
    return token
  }

  /** Numbers the values in the order in which they stand, so that no new turn changes an old one's. */
  #number(): Hidden[] {
    const added: Hidden[] = []
    let [message, position]: [unknown, number] = [undefined, 0]
    for (const field of this.#prompt.fields.filter(({ isChanged }) => isChanged)) {
      if (message !== (field.index ?? field)) [message, position] = [field.index ?? field, 0]
      this.#replaceInterim(field.text, (interim, value) => {
        const known = this.#vault.findByValue(value)
        position++
        if (!known) {
          const token = this.numbering.toToken(readLabel(interim), value, field, position)
          added.push({ token, value, restores: !this.#withheld.has(value) })
        }
        this.#vault.add(known ?? (added.at(-1) as Hidden))
        return ''
      })
    }
    return added
  }

  #replaceInterim(text: string, replace: (token: string, value: string) => string): string {
    if (this.#interimValues.size === 0) return text
    return replaceTokens(text, (found) => {
      const token = found.toUpperCase()
      const value = this.#interimValues.get(token)
      return value === undefined ? found : replace(token, value)
    })
  }
}
