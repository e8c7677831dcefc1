/** Searches a long text a slice at a time, so that other work can be done between two slices. */
import { UNSPACED_SCRIPTS } from '../util/text.js'
import { JSON_START, type JsonState, scanJson } from './json-text.js'
import { type Detector, type OnFound, search, shifting } from './search.js'

export const SLICE = 2 ** 17
/** How much of the text before a finding, such as its key, a detector is shown. */
const LEAD = 512
/** After one of these, a cut is in no escape and no number. */
const SAFE_CUT = /[\s,]|[^\\](?=\\)/
const WORD_END = new RegExp(`[\\s"(),${UNSPACED_SCRIPTS}]|$`, 'u')

/**
 * Finds what `search` finds, if no match depends on more than `reach` characters. JSON inside a string
 * that is longer than a slice is read as prose. It yields after each slice.
 */
export function* searchInSlices(detector: Detector, text: string, reach: number, onFound: OnFound) {
  const cuts = [0]
  const states: (JsonState | undefined)[] = [JSON_START]
  for (let from = 0; from < text.length; yield) {
    const safe = text.slice(from + SLICE, from + SLICE + 1000).search(SAFE_CUT)
    const [state, to] = [states.at(-1), from + SLICE + safe + 1]
    states.push(state && scanJson(text.slice(from, to), state))
    cuts.push((from = to))
  }

  const lead = Math.max(LEAD, reach)
  for (const [at, from] of cuts.slice(0, -1).entries()) {
    const json = (states.at(-1) && states[at]) ?? null
    const [first, last] = [at && from + lead, (cuts[at + 1] as number) + lead]
    let found: Parameters<OnFound>[] = []
    // A match that runs to the end of what was read may go on.
    for (let to = findEnd(text, from, last + lead), isOpen = true; isOpen; to += to - from) {
      found = []
      const keep: OnFound = (...each) => each[1] >= first && each[1] < last && found.push(each)
      search(detector, text.slice(from, to), json, shifting(from, keep))
      isOpen = to < text.length && found.some(([, , end]) => end === to)
      yield
    }
    for (const each of found) onFound(...each)
  }
}

/** Where to stop reading. A long JWT matches only whole, so a word at `to` is read to its end. Plain base64 has no JWT. */
function findEnd(text: string, from: number, to: number): number {
  if (!/[^\w+/=-]/.test(text.slice(from, to))) return to
  return to + text.slice(to, to + SLICE).search(WORD_END) + 1
}
