/** Takes what could give away a checked text out of the words of a rail that a user wrote. */
import { JOINING_SCRIPTS } from '../util/text.js'
import { findCards } from './card.js'
import { COMMON, normalize } from './echoes.js'
import { findEmails } from './email.js'
import { findIbans } from './iban.js'
import { findIps } from './ip.js'
import { type OnRange, toPlain } from './matches.js'
import { findSecrets } from './secrets.js'
import { findSsns } from './us-ssn.js'

export const REMOVED = '[removed]'
/** Longer than any reason or evidence that is recorded. */
const MAX_LENGTH = 2000

const UNSPACED = `[${JOINING_SCRIPTS}]`
/** In a script with no spaces, each character counts as a word. */
const WORD = new RegExp(`${UNSPACED}|(?:(?!${UNSPACED})[\\p{L}\\p{N}\\p{M}])+`, 'gu')
const ANY_UNSPACED = new RegExp(UNSPACED, 'gu')
const PLAIN_WORD = /^[\p{Ll}\p{Lo}\p{M}]{1,20}$/u

interface Word {
  readonly typed: string
  readonly folded: string
  readonly start: number
  readonly end: number
}

/** The checked text, in the forms in which a quote is looked for. */
export class Quotable {
  readonly #text: string
  #folded: string | undefined

  constructor(text: string) {
    this.#text = text
  }

  /** `said` with `[removed]` for each address, card or key, and for each quote of the text. */
  scrub(said: string): string {
    // Most evidence is one such word, which gives something away only if it is the whole text.
    if (/^[a-z]{1,20}$/.test(said) && !this.#text.slice(0, 40).toLowerCase().includes(said))
      return said
    const text = said.slice(0, MAX_LENGTH)
    const isHidden = new Uint8Array(text.length)
    const hide: OnRange = (start, end) => void isHidden.fill(1, start, end)
    for (const find of /[\d@]/.test(toPlain(text)) ? FINDERS : []) find(toPlain(text), hide)
    findSecrets(text, (_, start, end) => hide(start, end))
    if (this.#text) this.#findQuotes(text, hide)
    if (!isHidden.includes(1)) return said
    const marked = text.replace(/./gs, (unit, at) => (isHidden[at] ? '\0' : unit))
    return marked.replace(/\0(?:[^\p{L}\p{N}]*\0)?/gu, REMOVED)
  }

  #findQuotes(said: string, onRange: OnRange): void {
    const words = [...said.matchAll(WORD)].map(({ 0: typed, index }): Word => {
      return { typed, folded: normalize(typed), start: index, end: index + typed.length }
    })
    const text = (this.#folded ??= toWords(this.#text))
    for (let from = 0; from < words.length; from++) {
      // A quote may begin and end in the middle of a word.
      let [to, phrase] = [from, words[from]?.folded as string]
      while (to < words.length && text.includes(phrase)) phrase += ` ${words[++to]?.folded}`
      const run = words.slice(from, to)
      if (run.length === 0 || !this.#givesAway(run, text)) continue
      onRange(run[0]?.start as number, run.at(-1)?.end as number)
      // The next quote may begin with this one's last word.
      from = Math.max(from, to - 2)
    }
  }

  /** One or two plain words are what a rail would call its finding anyway, unless they are the whole text. */
  #givesAway(run: readonly Word[], text: string): boolean {
    if (run.length > 2) return true
    const telling = run.filter(({ folded }) => !COMMON.has(folded))
    if (run.map(({ folded }) => folded).join(' ') === text) return telling.length + run.length > 1
    return telling.some(({ typed }) =>
      typed.match(ANY_UNSPACED)
        ? run.length === 2
        : typed.length > 2 && !PLAIN_WORD.test(typed) && this.#text.includes(typed),
    )
  }
}

const FINDERS = [findEmails, findCards, findIbans, findIps, findSsns]

function toWords(text: string): string {
  return normalize(text.replace(ANY_UNSPACED, ' $& '))
    .replace(/[^\p{L}\p{N}]+/gu, ' ')
    .trim()
}
