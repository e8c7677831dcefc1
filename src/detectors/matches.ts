/** What the detectors share. Those of personal data get text in which digits, spaces and dashes are ASCII. */

import { isAscii } from '../util/text.js'

export type OnRange = (start: number, end: number) => void
export type FindRanges = (text: string, onRange: OnRange) => void

const TYPED =
  /[\uff01-\uff5e\u00a0\u2000-\u200a\u202f\u3000\u2010-\u2015\u2212\u0660-\u0669\u06f0-\u06f9\u0966-\u096f\u09e6-\u09ef]/g

/** `text` with full-width forms, other scripts' digits, and odd spaces and dashes as ASCII. No offset changes. */
export function toPlain(text: string): string {
  if (isAscii(text)) return text
  return text.replace(TYPED, (char) => {
    const code = char.charCodeAt(0)
    if (code > 0xff00) return String.fromCharCode(code - 0xfee0)
    if (/\p{Nd}/u.test(char)) return String((code & 0xf) - (code > 0x900 ? 6 : 0))
    return /\s/.test(char) ? ' ' : '-'
  })
}

/** The few characters before an offset, in which a cue word would stand. */
export function textBefore(text: string, at: number): string {
  return text.slice(Math.max(0, at - 40), at)
}

/** Whether a number stands alone, and is no part of a word, a decimal, a version, a UUID or a drawing. */
export function standsAlone(text: string, start: number, end: number): boolean {
  const [before, after] = [text.slice(Math.max(0, start - 9), start), text.slice(end, end + 5)]
  return (
    !/[A-Za-z\d_]$|\d[.-]$|_-$|\b[\da-f]{4,8}-$/.test(before) &&
    !/^(?:[A-Za-z\d_]|\.\d|-[\da-f]{2,4}\b|-[\da-f]{4})/.test(after) &&
    !isInDrawing(text.slice(Math.max(0, start - 300), start))
  )
}

/** An SVG path is numbers and single letters, with no words. */
function isInDrawing(before: string): boolean {
  const [, lead = '', run = ''] = /^(.*[^\d ,.MLHVCSQTAZ-])?(.*)$/is.exec(before) ?? []
  return (
    /\b(?:d|points)=\\*["']$/.test(lead) ||
    (run.length > 40 && /\d ?[MLHVCSQTA] ?[\d.-]/i.test(run))
  )
}

/** `text.matchAll(expression)`. That copies the expression, which costs more than searching a short text with no match. */
export function findAll(text: string, expression: RegExp): Iterable<RegExpExecArray> {
  return text.search(expression) === -1 ? [] : text.matchAll(expression)
}

/**
 * Makes a search for the next run of at least `min` of these ASCII characters. It skips most of a prose text, which an
 * expression would try at each offset. It gives the run's start, or -1.
 */
export function toRunFinder(characters: RegExp, min: number) {
  const isOwn = Uint8Array.from({ length: 128 }, (_, code) =>
    Number(characters.test(String.fromCharCode(code))),
  )
  return (text: string, from = 0): number => {
    for (let [start, known] = [from, from]; start + min <= text.length; ) {
      let at = start + min
      for (let code: number; at > known && (code = text.charCodeAt(at - 1)) < 128 && isOwn[code]; )
        at--
      if (at === known) return start
      ;[known, start] = [start + min, at]
    }
    return -1
  }
}
