import { randomInt } from 'node:crypto'
import { Findings } from './findings.js'
import { JSON_START, type JsonState } from './json-text.js'
import { applyMasks, type ToMask } from './masks.js'
import { type Find, search } from './search.js'

const TOKEN = /\[[A-Z\d_]{1,64}_\d{1,9}\]/g
const WORD = /[A-Za-z\d]{2}/

/** The values that one request's numbered masks stand for. It lives as long as that request, and no longer. */
export class Vault {
  /** By token, and by value. */
  #values = new Map<string, string>()
  #tokens = new Map<string, string>()
  readonly #last = new Map<string, number>()
  /** Tokens that the request had as its own text. Restoring one would put a value where it never stood. */
  readonly #taken: ReadonlySet<string>
  readonly #first: number

  /** If the provider holds earlier turns, their tokens are not known here, so numbers start at random. */
  constructor(texts: readonly string[], hasHiddenHistory = false) {
    this.#taken = new Set(texts.flatMap((text) => text.match(TOKEN) ?? []))
    this.#first = hasHiddenHistory ? randomInt(1e5, 1e6) : 1
  }

  get isEmpty(): boolean {
    return this.#values.size === 0
  }

  toToken(label: string, value: string): string {
    let token = this.#tokens.get(value)
    const name = label
      .toUpperCase()
      .replace(/[^A-Z\d]/g, '_')
      .slice(0, 64)
    while (token === undefined || this.#taken.has(token)) {
      this.#last.set(name, (this.#last.get(name) ?? this.#first - 1) + 1)
      token = `[${name}_${this.#last.get(name)}]`
    }
    this.#tokens.set(value, token)
    this.#values.set(token, value)
    return token
  }

  /**
   * Starts the numbers again, and returns the function to give every text of the request to, in order.
   * It numbers by first appearance, and also hides a known value where no rail has looked.
   */
  renumber(): (text: string) => string {
    const [values, tokens] = [this.#values, this.#tokens]
    ;[this.#values, this.#tokens] = [new Map(), new Map()]
    this.#last.clear()
    const findValues = createValueFinder(tokens.keys())
    const toMask: ToMask = (_, read) => {
      const value = values.get(read()) ?? read()
      const token = tokens.get(value)
      return token ? this.toToken(token.slice(1, token.lastIndexOf('_')), value) : '[MASKED]'
    }
    const find: Find = (text, onMatch) => {
      findTokens(values, text, onMatch)
      findValues(text, onMatch)
    }
    return (text) => replace(text, JSON_START, find, toMask)
  }

  /** Whether `text` ends in what may yet become a token. */
  endsOpen(text: string): boolean {
    return /\[[A-Z\d_]{0,74}$/.test(text.slice(-75))
  }

  /** Whether a value has to be written in another way inside JSON. */
  get needsEscapes(): boolean {
    return [...this.#tokens.keys()].some((value) => JSON.stringify(value).length > value.length + 2)
  }

  restore(text: string, json: JsonState | null = JSON_START): string {
    const find: Find = (value, onMatch) => findTokens(this.#values, value, onMatch)
    return replace(text, json, find, (_, read) => this.#values.get(read()) ?? read())
  }
}

function findTokens(
  known: ReadonlyMap<string, string>,
  text: string,
  onMatch: Parameters<Find>[1],
): void {
  for (const { index, 0: token } of text.matchAll(TOKEN))
    if (known.has(token)) onMatch('', index, index + token.length)
}

/** Finds any of `values` as a whole word, in time that does not grow with their number. */
function createValueFinder(values: Iterable<string>): Find {
  const all = new Set(values)
  const lengths = new Map<string, Set<number>>()
  for (const value of all)
    lengths.set(
      value.charAt(0),
      (lengths.get(value.charAt(0)) ?? new Set<number>()).add(value.length),
    )
  const splitsWord = (text: string, at: number) => at > 0 && WORD.test(text.slice(at - 1, at + 1))
  return (text, onMatch) => {
    for (let at = 0; at < text.length; at++) {
      const candidates = lengths.get(text.charAt(at))
      if (!candidates || splitsWord(text, at)) continue
      const fits = (length: number) =>
        at + length <= text.length &&
        all.has(text.slice(at, at + length)) &&
        !splitsWord(text, at + length)
      const length = Math.max(0, ...[...candidates].filter(fits))
      if (length > 0) onMatch('', at, (at += length - 1) + 1)
    }
  }
}

function replace(text: string, json: JsonState | null, find: Find, toMask: ToMask): string {
  const findings = new Findings()
  search({ find }, text, json, (...found) => findings.add(...found))
  return applyMasks(text, [{ findings, toMask }])
}
