import { parseJson } from '../util/json.js'
import { JSON_START } from './json-text.js'
import { KnownValues, replaceMatches } from './known-values.js'
import type { Find } from './search.js'
import { readNumber, TOKEN, TOKEN_IN_MARKDOWN } from './tokens.js'

/** A value that a token stands for. */
export interface Hidden {
  readonly token: string
  readonly value: string
  /** Whether the value goes back into replies. If not, it is withheld, and only goes back into one of its `files`. */
  readonly restores: boolean
  /** The files that a withheld value was read from. */
  readonly files?: readonly string[] | undefined
}

export interface RestoreOptions {
  /** `json` for a tool's arguments. A `piece` of a reply is never read as JSON. Default `json`. */
  readonly form?: 'json' | 'reply' | 'piece'
  /** Whether withheld values are put back too. */
  readonly withWithheld?: boolean
  readonly onRestored?: (hidden: Hidden) => void
}

/** What an entry takes beside its value's characters. */
const ENTRY_BYTES = 300
/** A bit for each number of up to six digits. */
const FORGOTTEN_BYTES = 1e6 / 8

/** The tokens of one request, of one call of `checkTexts`, or of one MCP transport. A number stands for one value. */
export class Vault {
  readonly values = new KnownValues()
  /** Whether any value goes back into a reply's text. */
  restoresAny = false
  /** Its approximate size in memory. */
  bytes = 0
  /** How many tokens it has had, with those that it has forgotten. */
  issued = 0

  /** In order of use, with the least recently used first. */
  readonly #byNumber = new Map<number, Hidden>()
  readonly #byValue = new Map<string, Hidden>()
  #forgotten: Uint8Array | undefined

  get size(): number {
    return this.#byNumber.size
  }

  /** A forgotten number stays taken, since the model may still have its token. */
  isTaken(number: number): boolean {
    const isForgotten = (this.#forgotten?.[number >> 3] ?? 0) & (1 << (number & 7))
    return this.#byNumber.has(number) || isForgotten !== 0
  }

  findByNumber(number: number): Hidden | undefined {
    return this.#byNumber.get(number)
  }

  findByToken(token: string): Hidden | undefined {
    const hidden = this.#byNumber.get(readNumber(token))
    return hidden?.token === token ? hidden : undefined
  }

  findByValue(value: string): Hidden | undefined {
    return this.#byValue.get(value)
  }

  /** Adds a token. If the token is known, only the files of `hidden` are added to it. */
  add(hidden: Hidden): void {
    const number = readNumber(hidden.token)
    const known = this.#byNumber.get(number)
    if (known && known.value !== hidden.value) return
    const files = known?.files && [...new Set([...known.files, ...(hidden.files ?? [])])]
    const entry = files ? { ...hidden, files } : hidden
    if (known) this.#byNumber.delete(number)
    else {
      this.bytes += ENTRY_BYTES + 2 * hidden.value.length
      this.issued++
    }
    this.#byNumber.set(number, entry)
    this.#byValue.set(hidden.value, entry)
    this.values.add(hidden.value)
    this.restoresAny ||= hidden.restores
  }

  /** Forgets the oldest values until it takes no more than `bytes`. */
  shrinkTo(bytes: number): void {
    if (this.bytes <= bytes) return
    if (!this.#forgotten) this.bytes += FORGOTTEN_BYTES
    const forgotten = (this.#forgotten ??= new Uint8Array(FORGOTTEN_BYTES))
    for (const [number, { value }] of this.#byNumber) {
      if (this.bytes <= bytes) return
      ;(forgotten[number >> 3] as number) |= 1 << (number & 7)
      this.#byNumber.delete(number)
      this.#byValue.delete(value)
      this.values.delete(value)
      this.bytes -= ENTRY_BYTES + 2 * value.length
    }
  }

  /** `text` with its token in the place of each value, also inside a word. */
  hide(text: string): string {
    const toToken = (value: string) => (this.#byValue.get(value) as Hidden).token
    return this.values.hide(text, () => 'anywhere', toToken)
  }

  /** For a text that is only searched, and so need not stay valid JSON. */
  restoreInProse(text: string): string {
    if (!this.restoresAny) return text
    return text.replace(TOKEN, (token) => {
      const hidden = this.findByToken(token)
      return hidden?.restores ? hidden.value : token
    })
  }

  restore(text: string, { form = 'json', withWithheld, onRestored }: RestoreOptions = {}): string {
    if (this.size === 0 || !/\[|\\u/.test(text)) return text
    const lookUp = (written: string) => this.findByToken(written.replaceAll('\\', ''))
    const find: Find = (value, onMatch) => {
      for (const { index, 0: found } of value.matchAll(
        form === 'json' ? TOKEN : TOKEN_IN_MARKDOWN,
      )) {
        const hidden = lookUp(found)
        if (hidden && (hidden.restores || withWithheld)) onMatch('', index, index + found.length)
      }
    }
    const json = form === 'piece' ? null : JSON_START
    return replaceMatches(text, json, { find, needsWholeJson: true }, (_, read, depth) => {
      const hidden = lookUp(read())
      if (!hidden) return read()
      onRestored?.(hidden)
      // A key that was read from a JSON file as numbered lines still has that file's escapes, so decode them once.
      const isInJsonFile = !hidden.restores && depth > 1
      return (isInJsonFile && parseJson(`"${hidden.value}"`)) || hidden.value
    })
  }
}
