import type { Target } from '../../detectors/targets.js'
import { isAscii } from '../../util/text.js'

/** After this many searches, it is cheaper to index the words. */
const MAX_SEARCHES = 24
const ASCII_WORD = /[a-z\d]+/g

/** Texts in which values are searched. Without an index, a reply with many calls would read them all for each value. */
export class WordIndex<T extends { readonly text: string }> {
  readonly #all: readonly T[]
  #searches = 0
  /** By word, in lower case: the texts that have it. */
  #byWord: Map<string, T[]> | undefined

  constructor(all: readonly T[]) {
    this.#all = all
  }

  /** The texts that may hold `target`, in their order. */
  narrow({ kind, value }: Target): readonly T[] {
    const hasOneSpelling =
      kind !== 'phone' && kind !== 'iban' && isAscii(value) && !value.includes('xn--')
    if (this.#searches++ < MAX_SEARCHES || !hasOneSpelling) return this.#all
    const byWord = (this.#byWord ??= this.#index())
    return (value.toLowerCase().match(ASCII_WORD) ?? [])
      .map((word): readonly T[] => byWord.get(word) ?? [])
      .reduce((fewest, own) => (own.length < fewest.length ? own : fewest), this.#all)
  }

  #index(): Map<string, T[]> {
    const byWord = new Map<string, T[]>()
    for (const item of this.#all) {
      const text = item.text.toLowerCase()
      // A word may begin after an escape such as `\n`, or with that escape's letter.
      const escaped = text.match(/(?<=\\[nrt])[a-z\d]+/g) ?? []
      for (const word of [...(text.match(ASCII_WORD) ?? []), ...escaped]) {
        const own = byWord.get(word)
        if (!own) byWord.set(word, [item])
        else if (own.at(-1) !== item) own.push(item)
      }
    }
    return byWord
  }
}
