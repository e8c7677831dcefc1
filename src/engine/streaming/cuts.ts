/** Where a streamed text may be cut, so that no rail takes part of a word for a word. */
import { UNSPACED_SCRIPTS } from '../../util/text.js'

/** How far a cut moves to find a gap. Past that, text with no spaces has to flow. */
const REACH = 64

/** Best first: between words, after punctuation, between any two code points. */
const GAPS = [
  new RegExp(`(?:(?<=[\\s${UNSPACED_SCRIPTS}])|(?=[${UNSPACED_SCRIPTS}]))(?!\\p{M})`, 'uy'),
  /(?<![\p{L}\p{N}\p{M}_])(?!\p{M})/uy,
  /(?:)/uy,
] as const

/** The first cut from `from` on, or `undefined` if a better one may yet arrive. */
export function cutAfter(text: string, from: number): number | undefined {
  const last = Math.min(from + REACH, text.length)
  for (const gap of GAPS) {
    for (let at = from; at <= last; at++) if (isGap(gap, text, at)) return at
    if (text.length <= from + REACH) break
  }
  return undefined
}

/** The last cut that leaves at least `keep` code points of `text` after it. */
export function cutBefore(text: string, keep: number): number {
  let from = text.length
  for (let kept = 0; kept < keep && from > 0; kept++) from -= splitsPair(text, from - 1) ? 2 : 1
  for (const gap of GAPS) {
    for (let at = from; at >= from - REACH; at--) if (at === 0 || isGap(gap, text, at)) return at
  }
  return 0
}

/** Whether `at` follows the first half of a surrogate pair. */
export function splitsPair(text: string, at: number): boolean {
  return (text.charCodeAt(at - 1) & 0xfc00) === 0xd800
}

function isGap(gap: RegExp, text: string, at: number): boolean {
  gap.lastIndex = at
  return !splitsPair(text, at) && gap.test(text)
}
