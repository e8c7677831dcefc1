import { randomInt } from 'node:crypto'
import type { Field } from './field.js'
import { Findings } from './findings.js'
import { JSON_START, type JsonState } from './json-text.js'
import { createValueFinder } from './known-values.js'
import { applyMasks, type ToMask } from './masks.js'
import { type Find, search } from './search.js'

const TOKEN = /\[[A-Z\d_]{1,64}_\d{1,9}\]/g
/** A token as a model may change it: in another case, percent-encoded, or with no brackets. */
const LIKE_TOKEN = /(?:(\[|%5B)|(?<![a-z\d_]))([a-z][a-z\d_]{0,63})[_ ](\d{1,9})(?![a-z\d_])/gi
/** The backslashes that Markdown puts into a token. */
const ESCAPES = /\\{1,8}(?=[[\]_])/g
const MIN_RANDOM = 100_000

/** A token, and the value that it stands for. */
export type Pair = readonly [token: string, value: string]

/** The values that a request's numbered masks stand for. A token never stands for two of them. */
export class Vault {
  /** By token, and by value. */
  readonly #values = new Map<string, string>()
  readonly #tokens = new Map<string, string>()
  /** The label of each value that has to be hidden, also of one that has no token yet. */
  readonly #labels = new Map<string, string>()
  /** The tokens whose numbers may still change. */
  readonly #fresh = new Set<string>()
  readonly #last = new Map<string, number>()
  /** The tokens that the request had as it came. No other value may get one. */
  readonly taken = new Set<string>()
  readonly #fields: readonly Field[]
  readonly #first: number
  #known:
    | { size: number; find: ReturnType<typeof createValueFinder>; needsEscapes: boolean }
    | undefined

  /** If the provider holds earlier turns, their tokens may not be known here, so numbers start at random. */
  constructor(fields: readonly Field[], hasHiddenHistory: boolean) {
    for (const { original } of fields)
      for (const token of (original.text.includes('[') && original.text.match(TOKEN)) || [])
        this.taken.add(token)
    this.#fields = fields
    this.#first = hasHiddenHistory ? randomInt(MIN_RANDOM, 10 * MIN_RANDOM) : 1
  }

  get isEmpty(): boolean {
    return this.#values.size === 0
  }

  get pairs(): Pair[] {
    return [...this.#values]
  }

  /**
   * Takes over the tokens of an earlier request. With `hidesOnly`, it only notes that their values must be masked,
   * under new tokens.
   */
  learn(pairs: readonly Pair[], hidesOnly = false): void {
    for (const [token, value] of pairs) {
      this.#labels.set(value, toLabel(token))
      if (!hidesOnly) this.#add(token, value)
    }
  }

  toToken(label: string, value: string): string {
    let token = this.#tokens.get(value)
    if (token !== undefined) return token
    const name = toName(label)
    do {
      this.#last.set(name, (this.#last.get(name) ?? this.#first - 1) + 1)
      token = `[${name}_${this.#last.get(name)}]`
    } while (this.taken.has(token) || this.#values.has(token))
    this.#labels.set(value, name)
    this.#fresh.add(token)
    this.#add(token, value)
    return token
  }

  #add(token: string, value: string): void {
    this.#values.set(token, value)
    this.#tokens.set(value, token)
  }

  /** Hides each known value where no rail has found it. Then numbers the tokens by their first appearance, so that no new turn changes an old one's. */
  close(fields: readonly Field[]): void {
    if (this.#labels.size === 0) return
    for (const field of fields) field.set(this.hide(field.text, field.role === 'assistant'))
    const fresh = new Map(
      [...this.#fresh].map((token) => [token, this.#values.get(token) as string]),
    )
    for (const [token, value] of fresh) {
      this.#values.delete(token)
      this.#tokens.delete(value)
    }
    this.#last.clear()
    const renumber = (token: string) =>
      fresh.has(token) ? this.toToken(toLabel(token), fresh.get(token) as string) : token
    if (fresh.size > 0)
      for (const field of fields)
        if (field.isChanged) field.set(field.text.replace(TOKEN, renumber))
    this.#fresh.clear()
  }

  /** `text` with its token in the place of each known value. With `anywhere`, also inside a word. */
  hide(text: string, anywhere: boolean): string {
    if (this.#labels.size === 0) return text
    const findValues = this.#readKnown().find(anywhere)
    let mayHave = text.includes('\\') && (/\\[u/]/.test(text) || this.needsEscapes)
    if (!mayHave) findValues(text, () => (mayHave = true))
    if (!mayHave) return text
    // A short value may stand inside a token.
    const find: Find = (value, onMatch) =>
      findValues(
        value.replace(TOKEN, ({ length }) => '\0'.repeat(length)),
        onMatch,
      )
    return replace(text, JSON_START, find, (_, read) => {
      const label = this.#labels.get(read())
      return label ? this.toToken(label, read()) : '[MASKED]'
    })
  }

  /** Whether a value has to be written in another way inside JSON. */
  get needsEscapes(): boolean {
    return this.#readKnown().needsEscapes
  }

  #readKnown() {
    if (this.#known?.size === this.#labels.size) return this.#known
    const values = [...this.#labels.keys()]
    const needsEscapes = values.some((value) => JSON.stringify(value).length > value.length + 2)
    return (this.#known = { size: values.length, find: createValueFinder(values), needsEscapes })
  }

  /** For a text that is only searched, and so need not stay valid JSON. */
  restoreInProse(text: string): string {
    return this.isEmpty ? text : text.replace(TOKEN, (token) => this.#values.get(token) ?? token)
  }

  /** `onRestored` hears of each token that is replaced. */
  restore(
    text: string,
    json: JsonState | null = JSON_START,
    onRestored?: (pair: Pair) => void,
  ): string {
    if (this.isEmpty || !/\[|\\u/.test(text)) return text
    const find: Find = (value, onMatch) => {
      for (const { index, 0: token } of value.matchAll(TOKEN))
        if (this.#values.has(token)) onMatch('', index, index + token.length)
    }
    return replace(text, json, find, (_, read) => {
      const value = this.#values.get(read()) ?? read()
      onRestored?.([read(), value])
      return value
    })
  }

  /**
   * Whether `text`, which has been restored, still has a token: one whose value is not known here,
   * or one that the model has changed. `labels` are those that rails make, if they can say.
   */
  hasLostToken(text: string, labels: readonly string[] | undefined): boolean {
    const names = new Set([...(labels ?? []).map(toName), ...this.#labels.values()])
    const seen = new Set<string>()
    for (const match of text.replace(ESCAPES, '').matchAll(LIKE_TOKEN)) {
      const { 0: found, 1: bracket, 2: name = '', 3: number } = match
      const token = `[${name.toUpperCase()}_${number}]`
      const isExact = found.endsWith(token.slice(1, -1))
      const isOurs = names.has(name.toUpperCase()) || (!labels && this.#first > 1 && isExact)
      if (!isOurs || seen.has(found)) continue
      seen.add(found)
      const asked = this.#fields.filter(({ role }) => role !== 'assistant')
      // Another rail may have rewritten the token before the model got it.
      const isToken = bracket
        ? isExact || this.#values.has(token) || asked.some((field) => field.text.includes(found))
        : isExact && (Number(number) >= MIN_RANDOM || this.#values.has(token))
      const isTyped = ({ original }: Field) => original.text.replace(ESCAPES, '').includes(found)
      if (isToken && !asked.some(isTyped)) return true
    }
    return false
  }
}

/** Whether `text` ends in what may yet become a token. */
export function endsInOpenToken(text: string): boolean {
  return /\[[A-Z\d_]{0,74}$/.test(text.slice(-75))
}

function toName(label: string): string {
  return label
    .toUpperCase()
    .replace(/[^A-Z\d]/g, '_')
    .slice(0, 64)
}

function toLabel(token: string): string {
  return token.slice(1, token.lastIndexOf('_'))
}

function replace(text: string, json: JsonState | null, find: Find, toMask: ToMask): string {
  const findings = new Findings()
  search({ find }, text, json, (...found) => findings.add(...found))
  return applyMasks(text, [{ findings, toMask }])
}
