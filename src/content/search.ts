/** Runs a detector over a text as its reader will see it: in JSON, that is each decoded value. */
import { parseJson } from '../util/json.js'
import { type Decoded, decodeEscapes, decodeSigns, removeInvisible, toRawEnd } from './decode.js'
import { JSON_START, type JsonState, scanJson } from './json-text.js'

export type OnMatch = (label: string, start: number, end: number) => void
export type Find = (text: string, onMatch: OnMatch) => void

export interface Detector {
  readonly find: Find
  /** Whether it also gets a JSON value together with its key. */
  readonly readsKeys?: boolean
  /** Searches JSON as it was written. A match is kept only if it runs from one value into the next. */
  readonly findAcross?: Find | undefined
  /** Set if no match depends on more characters than this. A long text is then searched in slices. */
  readonly reach?: number | undefined
  /** Reads a text that only begins like JSON as prose. Without this, it counts as JSON that was cut off. */
  readonly needsWholeJson?: boolean
  /** Runs a whole search of a text with this length, if that has to be held to a time. */
  readonly limit?: ((length: number, search: () => void) => void) | undefined
}

/** What a mask has to keep intact around a match. */
export interface Nesting {
  /** How many JSON strings the match is inside. */
  readonly depth: number
  /** The JSON number that holds the match. */
  readonly number?: { readonly start: number; readonly end: number } | undefined
}

export type OnFound = (label: string, start: number, end: number, nesting: Nesting) => void

/** JSON in a string in JSON is common in tool results. Deeper than this, it is read as plain text. */
const MAX_DEPTH = 3
const MAX_WITH_KEY = 4096
const PLAIN: Nesting = { depth: 0 }

/** `json` is where a reader of JSON stands at the start of `text`, or `null` if it is no JSON. */
export function search(
  detector: Detector,
  text: string,
  json: JsonState | null,
  onFound: OnFound,
): void {
  if (detector.limit) detector.limit(text.length, () => searchAt(0, detector, text, json, onFound))
  else searchAt(0, detector, text, json, onFound)
}

function searchAt(
  depth: number,
  detector: Detector,
  text: string,
  json: JsonState | null,
  onFound: OnFound,
): void {
  const mayBeJson = json && depth < MAX_DEPTH && (depth === 0 || /^\s*[[{]\s*["[{\d]/.test(text))
  const state = mayBeJson ? scanJson(text, json) : undefined
  const isWhole = () =>
    depth === 0 ? state?.depth === 0 && !state.inString : parseJson(text) !== undefined
  if (!json || !state || (detector.needsWholeJson && !isWhole())) {
    searchProse(detector, text, depth, onFound)
    return
  }

  const across = detector.findAcross && findAcross(detector.findAcross, text)
  let last = { start: 0, end: -1 }
  scanJson(text, json, (kind, start, end) => {
    const raw = text.slice(start, end)
    const isBare = kind === 'bare'
    const place = isBare ? { depth, number: { start, end } } : { depth: depth + 1 }
    const value = decodeEscapes(raw)
    const toText = (offset: number) => start + value.toRaw(offset)
    let labels: Set<string> | undefined
    const onInner: OnFound = (label, from, to, { depth: inner, number }) => {
      ;(labels ??= new Set()).add(label)
      onFound(label, toText(from), toText(to), {
        depth: inner,
        number: number && { start: toText(number.start), end: toText(number.end) },
      })
    }
    const whole = isBare ? { depth, number: { start: 0, end: raw.length } } : place
    if (isBare) detector.find(raw, (label, from, to) => onInner(label, from, to, whole))
    else searchAt(depth + 1, detector, value.text, JSON_START, onInner)

    const hasKey = last.end >= 0 && /^"\s*:\s*"?$/.test(text.slice(last.end, start))
    if (detector.readsKeys && hasKey && raw && end - last.start < MAX_WITH_KEY) {
      const key = `"${decodeEscapes(text.slice(last.start, start)).text}`
      const alone = new Set(labels)
      detector.find(`${key}${value.text}${isBare ? '' : '"'}`, (label, from, to) => {
        const [first, after] = [
          Math.max(0, from - key.length),
          Math.min(value.text.length, to - key.length),
        ]
        if (first < after && !alone.has(label)) onInner(label, first, after, whole)
      })
    }
    across?.(start, end, (label, from, to) => labels?.has(label) || onFound(label, from, to, place))
    last = { start, end }
  })
  across?.(text.length, text.length, (label, from, to) => onFound(label, from, to, { depth }))
}

/** Where a message's parts, which begin at `starts`, have to be searched apart: a part that is JSON is read as such. */
export function listSegments(text: string, starts: readonly number[]): [number, number][] {
  const cuts = new Set([0])
  starts.forEach((start, at) => {
    const end = starts[at + 1] ?? text.length
    const part = text.slice(start, end)
    if (/^\s*[[{]/.test(part) && scanJson(part, JSON_START)?.depth === 0) cuts.add(start).add(end)
  })
  return [...cuts.add(text.length)].flatMap((to, at, all) =>
    at > 0 ? [[all[at - 1] as number, to]] : [],
  )
}

/** The same for a part of a stream. `json` is for the start of `before`, which the detector reads too. */
export function searchAfter(
  detector: Detector,
  before: string,
  text: string,
  json: JsonState | null,
  onFound: OnFound,
): void {
  const found: Parameters<OnFound>[] = []
  search(
    detector,
    before + text,
    json,
    shifting(-before.length, (...each) => found.push(each)),
  )
  // No real match lies across the cut. One that seems to has begun inside an earlier match, and could hide the
  // next one.
  if (found.some(([, start, end]) => start < 0 && end > 0))
    search(detector, text, (json && scanJson(before, json)) ?? null, onFound)
  else for (const each of found) if (each[1] >= 0) onFound(...each)
}

export function shifting(by: number, onFound: OnFound): OnFound {
  return (label, start, end, { depth, number }) =>
    onFound(label, by + start, by + end, {
      depth,
      number: number && { start: by + number.start, end: by + number.end },
    })
}

/** A text that is no JSON may still quote some, so its escapes are read both ways. */
function searchProse({ find }: Detector, text: string, depth: number, onFound: OnFound): void {
  const place = depth === 0 ? PLAIN : { depth }
  findBothWays(find, text, decodeEscapes(text), (label, start, end) =>
    onFound(label, start, end, place),
  )
}

/** Makes `find` also see a value through colour codes, invisible characters, and the encodings of URLs and HTML. */
export function throughMarkup(find: Find): Find {
  return (raw, onMatch) => {
    const visible = removeInvisible(raw)
    findBothWays(find, visible.text, decodeSigns(visible.text), (label, start, end) =>
      onMatch(label, visible.toRaw(start), toRawEnd(visible, end)),
    )
  }
}

/** Reports the matches in `text`, and then those that only its decoded form has. */
function findBothWays(find: Find, text: string, decoded: Decoded, onMatch: OnMatch): void {
  if (decoded.text.length === text.length) {
    find(text, onMatch)
    return
  }
  const found = new Uint8Array(text.length)
  find(text, (label, start, end) => {
    found.fill(1, start, end)
    onMatch(label, start, end)
  })
  find(decoded.text, (label, start, end) => {
    const [from, to] = [decoded.toRaw(start), decoded.toRaw(end)]
    if (found.subarray(from, to).includes(0)) onMatch(label, from, to)
  })
}

/**
 * Finds the matches that are not within one JSON value. Returns the function that reports, for each
 * value in turn, the part of such a match that is in it. A key is left to the last value.
 */
function findAcross(find: Find, text: string) {
  const matches: [label: string, start: number, end: number][] = []
  find(text, (label, start, end) => void matches.push([label, start, end]))
  matches.sort((a, b) => b[1] - a[1])
  return (start: number, end: number, onMatch: OnMatch) => {
    for (let last = matches.at(-1); last && last[1] <= end; last = matches.at(-1)) {
      const [label, from, to] = last
      const goesOn = /[^\s"{}[\],:]/.test(text.slice(end, Math.min(to, end + 64)))
      const isKey = /^"\s*:/.test(text.slice(end, end + 64))
      if ((from < start || to > end) && !(isKey && goesOn))
        onMatch(label, Math.max(start, from), Math.max(start, Math.min(end, to)))
      if (goesOn) return
      matches.pop()
    }
  }
}
