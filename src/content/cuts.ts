/** Where a streamed text may be cut, so that no rail takes part of a word for a word. */

import { UNSPACED_SCRIPTS } from '../util/text.js'
import { type Decoded, decodeEscapes, removeInvisible, toRawEnd } from './decode.js'
import { type JsonState, scanJson } from './json-text.js'

/** How far a cut moves to find a gap. Past that, text with no spaces has to flow. */
const REACH = 64
const MAY_NEST = /^(?:\s|\\[nrt])*(?:[[{](?:\s|\\[nrt])*(?:\\"|\\u|[[{\d]|\\?$)|$)/
/** A listed phrase matches however many of these stand in it, so they do not count towards what is held back. */
const UNCOUNTED = /[\p{M}\u1160-\u11ff]|\s(?=\s)/uy

/** Best first: between words, after punctuation, between any two code points. */
const GAPS = [
  new RegExp(`(?:(?<=[\\s${UNSPACED_SCRIPTS}])|(?=[${UNSPACED_SCRIPTS}]))(?!\\p{M})`, 'uy'),
  /(?<![\p{L}\p{N}\p{M}_])(?!\p{M})/uy,
  /(?:)/uy,
] as const

/**
 * Where a window that is due at `from` ends, or `undefined` if a better place may yet arrive. Both
 * cuts are chosen in the text as a reader of JSON will decode it, so that no escape hides a match.
 */
export function findWindowEnd(held: string, from: number): number | undefined {
  const raw = held.slice(0, from + '\\\\uXXXX'.length * (REACH + 2))
  const { text, toRaw } = decodeDeeply(raw)
  // An escape that is not whole yet is left as it came.
  const unfinished = /\\(?:u[\da-f]{0,3})?$/i.exec(text.slice(-5))?.[0].length ?? 0
  let start = Math.min(from, text.length)
  while (start > 0 && toRaw(start - 1) >= from) start--
  const cut = cutAfter(text.slice(0, text.length - unfinished), start)
  return cut === undefined ? undefined : toRaw(cut)
}

/** What the rails need held back: `contextSize` characters before the start of any match that is still open. */
export interface HoldBack {
  readonly contextSize: number
  findOpen(text: string): number
}

/** Where the part of a window ends that may leave. `json` is the state at its start, if it is JSON. */
export function findHeadEnd(window: string, hold: HoldBack, json: JsonState | null): number {
  const decoded = decodeDeeply(window)
  const visible = removeInvisible(decoded.text)
  const settled = visible.text.slice(0, hold.findOpen(visible.text))
  let cut = decoded.toRaw(toRawEnd(visible, cutBefore(settled, hold.contextSize)))
  if (json) {
    scanJson(window, json, (kind, start, end) => {
      if (cut <= start - 1 || (cut > end && end < window.length)) return
      // A number that is masked becomes a string, so it has to stay whole. So does JSON inside a string.
      if (kind === 'bare') cut = cut - start < 1000 ? Math.min(cut, start) : cut
      else if (start > 0 && MAY_NEST.test(window.slice(start, Math.min(end, start + 200))))
        cut = start - 1
    })
  }
  return cut
}

/** With the escapes decoded as often as JSON inside JSON strings can need. */
function decodeDeeply(raw: string, levels = 3): Decoded {
  const outer = decodeEscapes(raw)
  if (levels === 1 || outer.text.length === raw.length) return outer
  const inner = decodeDeeply(outer.text, levels - 1)
  return { text: inner.text, toRaw: (offset) => outer.toRaw(inner.toRaw(offset)) }
}

/** The first cut from `from` on, or `undefined` if a better one may yet arrive. */
function cutAfter(text: string, from: number): number | undefined {
  const last = Math.min(from + REACH, text.length)
  for (const gap of GAPS) {
    for (let at = from; at <= last; at++) if (isGap(gap, text, at)) return at
    if (text.length <= from + REACH) break
  }
  return undefined
}

/** The last cut that leaves at least `keep` code points of `text` after it. */
function cutBefore(text: string, keep: number): number {
  let from = text.length
  for (let kept = 0; kept < keep && from > 0; ) {
    UNCOUNTED.lastIndex = from -= splitsPair(text, from - 1) ? 2 : 1
    if (!UNCOUNTED.test(text)) kept++
  }
  for (const gap of GAPS) {
    for (let at = from; at >= from - REACH; at--) if (at === 0 || isGap(gap, text, at)) return at
  }
  return 0
}

/** Whether `at` follows the first half of a surrogate pair. */
function splitsPair(text: string, at: number): boolean {
  return (text.charCodeAt(at - 1) & 0xfc00) === 0xd800
}

function isGap(gap: RegExp, text: string, at: number): boolean {
  gap.lastIndex = at
  return !splitsPair(text, at) && gap.test(text)
}
