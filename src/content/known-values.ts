import { Findings } from './findings.js'
import { JSON_START, type JsonState } from './json-text.js'
import { applyMasks, type ToMask } from './masks.js'
import { type Detector, type Find, search } from './search.js'
import { TOKEN } from './tokens.js'

const WORD = /[A-Za-z\d]{2}/
/** A shorter value is too likely to be a part of another word. */
const MIN_INSIDE = 4
const MAX_STEP = 32
const HASHES = 2 ** 14

/** Says which copies of a value are found. A value with a digit or an `@` is always found inside words too. */
export type Reach = (value: string) => 'as a word' | 'anywhere' | undefined

/** A set of values, and a search for them whose time does not grow with their number. */
export class KnownValues {
  readonly #all = new Set<string>()
  #index: ValueIndex | undefined
  #deleted = 0
  /** Whether any value has a character that JSON escapes. */
  hasEscapes = false
  #areAddresses = true

  add(value: string): void {
    if (!value || this.#all.has(value)) return
    this.#all.add(value)
    this.#areAddresses &&= value.includes('@')
    this.hasEscapes ||= JSON.stringify(value).length > value.length + 2
    if (value.length < (this.#index?.shortest ?? 0)) this.#index = undefined
    this.#index?.add(value)
  }

  delete(value: string): void {
    this.#all.delete(value)
    // Nothing can be removed from the index, so it is rebuilt once half of it is stale.
    if (++this.#deleted > this.#all.size) [this.#index, this.#deleted] = [undefined, 0]
  }

  /** `text` with `toMask(value)` in the place of each copy of a value. */
  hide(text: string, reach: Reach, toMask: (value: string) => string): string {
    if (this.#all.size === 0) return text
    let mayHave = text.includes('\\') && (this.hasEscapes || /\\[u/]/.test(text))
    if (!mayHave) this.#find(text, reach, () => (mayHave = true))
    if (!mayHave) return text
    // Blank the tokens first, or a short value could be found inside one.
    const blank = ({ length }: string) => '\0'.repeat(length)
    const find: Find = (value, onMatch) => this.#find(value.replace(TOKEN, blank), reach, onMatch)
    return replaceMatches(text, JSON_START, { find }, (_, read) =>
      this.#all.has(read()) ? toMask(read()) : '[MASKED]',
    )
  }

  /** `text` with asterisks over each copy of a value, so that no offset changes. */
  blank(text: string): string {
    let [result, done] = ['', 0]
    if (this.#all.size > 0)
      this.#find(
        text,
        () => 'as a word',
        (_, start, end) => {
          result += text.slice(done, start) + '*'.repeat(end - start)
          done = end
        },
      )
    return result + text.slice(done)
  }

  #find(text: string, reach: Reach, onMatch: Parameters<Find>[1]): void {
    if (this.#areAddresses && !text.includes('@')) return
    const index = (this.#index ??= new ValueIndex(this.#all))
    let done = 0
    index.forEachStart(text, (start) => {
      if (start < done) return
      let end = start
      for (const length of index.listLengths(text, start)) {
        const value = text.slice(start, start + length)
        const where = start + value.length > end && this.#all.has(value) && reach(value)
        if (!where) continue
        const isDistinct =
          value.length >= MIN_INSIDE && (where === 'anywhere' || /[\d@]/.test(value))
        if (isDistinct || !(splitsWord(text, start) || splitsWord(text, start + value.length)))
          end = start + value.length
      }
      if (end > start) onMatch('', start, (done = end))
    })
  }
}

/** Says where in a text one of some values may begin. */
class ValueIndex {
  readonly shortest: number
  /** How many characters are hashed together. */
  readonly #size: number
  /** Even the shortest value covers one of the offsets that are this far apart, so only those need a look. */
  readonly #step: number
  /** For each hash of a few characters: one bit for each offset at which some value has those characters. */
  readonly #offsets = new Uint32Array(HASHES)
  /** For the first characters of a value: the lengths of the values that begin with them. */
  readonly #lengths = new Map<string, Set<number>>()

  constructor(values: ReadonlySet<string>) {
    this.shortest = MAX_STEP
    for (const { length } of values) this.shortest = Math.min(this.shortest, length)
    this.#size = Math.min(4, this.shortest)
    this.#step = this.shortest - this.#size + 1
    for (const value of values) this.add(value)
  }

  add(value: string): void {
    for (let at = 0; at < this.#step; at++)
      (this.#offsets[this.#hashAt(value, at)] as number) |= 1 << at
    const head = value.slice(0, this.#size)
    this.#lengths.set(head, (this.#lengths.get(head) ?? new Set<number>()).add(value.length))
  }

  forEachStart(text: string, onStart: (start: number) => void): void {
    for (let at = 0; at + this.#size <= text.length; at += this.#step) {
      for (let bits = this.#offsets[this.#hashAt(text, at)] as number; bits !== 0; ) {
        const back = 31 - Math.clz32(bits)
        bits ^= 1 << back
        onStart(at - back)
      }
    }
  }

  listLengths(text: string, start: number): Iterable<number> {
    return this.#lengths.get(text.slice(start, start + this.#size)) ?? []
  }

  #hashAt(text: string, at: number): number {
    let hash = 0
    for (let next = at; next < at + this.#size; next++)
      hash = Math.imul(hash, 31) + text.charCodeAt(next)
    return hash & (HASHES - 1)
  }
}

function splitsWord(text: string, at: number): boolean {
  return at > 0 && WORD.test(text.slice(at - 1, at + 1))
}

export function replaceMatches(
  text: string,
  json: JsonState | null,
  detector: Detector,
  toMask: ToMask,
): string {
  const findings = new Findings()
  search(detector, text, json, (...found) => findings.add(...found))
  return applyMasks(text, [{ findings, toMask }])
}
