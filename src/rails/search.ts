/** Finds patterns in a text as its reader will see it: in JSON, that is each decoded value. */
import { decodeEscapes, JSON_START, type JsonState, scanJson } from '../content/json-text.js'
import { createWordFinder, forEachMatch, type OnMatch } from './words.js'

/** What a mask has to keep intact round a match. */
export interface Place {
  /** How many JSON strings the match is inside. */
  readonly depth: number
  /** The JSON number that holds the match. */
  readonly number?: { readonly start: number; readonly end: number } | undefined
}

type OnFound = (list: number, start: number, end: number, place: Place) => void

/** JSON in a string in JSON is common in tool results. Deeper than this, it is read as plain text. */
const MAX_DEPTH = 3
const PLAIN: Place = { depth: 0 }

export function createSearch(lists: readonly (readonly (RegExp | string)[])[]) {
  const findWords = createWordFinder(
    lists.map((list) => list.filter((item) => typeof item === 'string')),
  )
  const expressions = lists.flatMap((list, index) =>
    list
      .filter((item) => item instanceof RegExp)
      .map(({ source, flags }) => ({
        index,
        expression: new RegExp(source, `${flags.replace(/[gy]/g, '')}g`),
      })),
  )
  /** An expression with a quote, other than in a class, is written for JSON's own syntax. */
  const syntactic = expressions.filter(({ expression }) =>
    expression.source
      .replace(/\\.|\[(?:\\.|[^\]])*\]/g, (part) => (part.startsWith('[^') ? '' : part))
      .includes('"'),
  )

  function findPlain(text: string, onMatch: OnMatch): void {
    for (const { index, expression } of expressions)
      forEachMatch(expression, text, 0, (start, end) => onMatch(index, ...widen(text, start, end)))
    findWords(text, onMatch)
  }

  /** A text that is no JSON may still quote some, so its escapes are read both ways. */
  function findInProse(text: string, depth: number, onFound: OnFound): void {
    const place = depth === 0 ? PLAIN : { depth }
    const decoded = decodeEscapes(text)
    const starts = decoded.text.length < text.length ? new Uint8Array(text.length) : undefined
    findPlain(text, (list, start, end) => {
      starts?.fill(1, start, end)
      onFound(list, start, end, place)
    })
    if (!starts) return
    findPlain(decoded.text, (list, start, end) => {
      const [from, to] = [decoded.toRaw(start), decoded.toRaw(end)]
      if (starts.subarray(from, to).includes(0)) onFound(list, from, to, place)
    })
  }

  function search(text: string, json: JsonState | null, onFound: OnFound, depth = 0): void {
    const mayBeJson = json && depth < MAX_DEPTH && (depth === 0 || /^\s*[[{]\s*["[{]/.test(text))
    if (!mayBeJson || !scanJson(text, json)) {
      findInProse(text, depth, onFound)
      return
    }

    const spanning = findSpanning(text)
    scanJson(text, json, (kind, start, end) => {
      const raw = text.slice(start, end)
      const place = kind === 'bare' ? { depth, number: { start, end } } : { depth: depth + 1 }
      if (kind === 'bare' && !/\d/.test(raw)) return
      spanning(start, end, (list, from, to) => onFound(list, from, to, place))
      if (kind === 'bare')
        return findPlain(raw, (list, from, to) => onFound(list, start + from, start + to, place))
      const value = decodeEscapes(raw)
      const toText = (offset: number) => start + value.toRaw(offset)
      const onInner: OnFound = (list, from, to, { depth: inner, number }) =>
        onFound(list, toText(from), toText(to), {
          depth: inner,
          number: number && { start: toText(number.start), end: toText(number.end) },
        })
      search(value.text, JSON_START, onInner, depth + 1)
    })
  }

  /**
   * Finds the matches that run from one JSON value into the next. Returns the function that reports,
   * for each value in turn, the part of such a match that is in it. A key is left to the last value.
   */
  function findSpanning(text: string) {
    const matches: [list: number, start: number, end: number][] = []
    for (const { index, expression } of syntactic) {
      forEachMatch(expression, text, 0, (start, end) => {
        if (/(?<!\\)"/.test(text.slice(start, end))) matches.push([index, start, end])
      })
    }
    matches.sort((a, b) => b[1] - a[1])
    return (start: number, end: number, onMatch: OnMatch) => {
      for (let last = matches.at(-1); last && last[1] <= end; last = matches.at(-1)) {
        const [list, from, to] = last
        const goesOn = /[^\s"{}[\],:]/.test(text.slice(end, Math.min(to, end + 64)))
        const isKey = /^"\s*:/.test(text.slice(end, end + 64))
        if (!(isKey && goesOn))
          onMatch(list, Math.max(start, from), Math.max(start, Math.min(end, to)))
        if (goesOn) return
        matches.pop()
      }
    }
  }

  return search
}

/** Moves a match's ends out of any character that they split. */
function widen(text: string, start: number, end: number): [number, number] {
  const isLowHalf = (at: number) => at > 0 && (text.codePointAt(at - 1) ?? 0) > 0xffff
  const whole = end + Number(isLowHalf(end))
  const marks = /^\p{M}*/u.exec(text.slice(whole, whole + 30))?.[0].length ?? 0
  return [start - Number(isLowHalf(start)), whole + marks]
}
