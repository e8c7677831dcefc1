import type { CountryCode } from 'libphonenumber-js/min'
import { loadPhoneNumbers } from '#libraries'
import { type FindRanges, findAll, standsAlone, textBefore } from './matches.js'

/** Groups of digits, as any country writes them. */
const CANDIDATE = /(?<![\w+])(?:\+ ?|\(\+?)?\d(?:(?:[ ./-]|\) ?-?| ?\(| - )?\d){6,24}/g
const EXTENSION = /^,? ?(?:ext\.?|x|extension) ?\d{1,6}\b/i
/** North America's form is clear with no country code. */
const NORTH_AMERICAN =
  /(?<![\w+])(?:1[ .-]?)?(?:\([2-9]\d\d\) ?-?\d{3}[ .-]?|[2-9]\d\d([.-])\d{3}\1|[2-9]\d\d \d{3}-)\d{4}(?!\d)/g
/** No number is written in more groups, so a longer run is a list or a table. */
const MAX_GROUPS = 7
const CUE =
  /(?:(?<!smart|head|ear|micro|mega|saxo|xylo|\bi)phone|\bt(?:e\p{M}?|é)l(?:(?:e\p{M}?|é)f[oó]\p{L}{1,3})?|\btlf|\btfno|mobile?|m[oó]vil|celular|\bportable|\bhandy|\bcell|\bfax|whatsapp|\b(?:call|text|ring|reach) (?:me|us|him|her|them) (?:at|on)|电话|電話|телефон)(?:[ _]?(?:number|no|nr|num))?(?: is)?[^\p{L}\p{N}\n]{0,5}$/iu
/** A date, a decimal, a coordinate or an IP address. */
const OTHER_NUMBER =
  /^\d{4}([./-])\d\d?\1\d\d?(?!\d)|^\d\d?([./-])\d\d?\2\d{4}(?!\d)|^\(?\+?\d+\.\d+(?![\d.])|^\d{1,3}(?:\.\d{1,3}){3}$/

/** A count with a footnote's mark, as in `+1 425 887 337[4]` or `+38 005 238 (2)`. */
const FOOTNOTE = /^\+? ?\d{1,3}(?:[ .]\d{3}){2,} ?[[(]\w{1,2}[\])]/

/** Numbers with a country code, those after a word such as "phone", and national ones of North America and of `regions`. */
export function createPhoneFinder(regions: readonly string[]): FindRanges {
  const { isSupportedCountry, parsePhoneNumberFromString: parse } = loadPhoneNumbers()
  const unknown = regions.find((region) => !isSupportedCountry(region))
  if (unknown) throw new TypeError(`railtrace: piiRail knows no region ${unknown}`)

  /** 2 for a number that is surely one, 1 for one that may be, and 0 for any other. */
  function rate(number: string, hasCue: boolean): number {
    const { length } = number.replace(/\D/g, '')
    if (length < 7 || length > 16) return 0
    if (number.includes('+')) {
      const parsed = parse(number, { extract: true })
      return parsed?.isValid() ? 2 : Number(parsed?.isPossible() ?? false)
    }
    const isLocal = regions.some((region) => parse(number, region as CountryCode)?.isValid())
    return isLocal ? 2 : Number(hasCue)
  }

  return (text, onRange) => {
    function report(start: number, end: number): number {
      const whole = end + (EXTENSION.exec(text.slice(end, end + 20))?.[0].length ?? 0)
      if (standsAlone(text, start, whole)) onRange(start, whole)
      return whole
    }
    for (let at = 0; ; ) {
      CANDIDATE.lastIndex = at
      const found = CANDIDATE.exec(text)
      if (!found) break
      const { index, 0: run } = found
      at = index + run.length
      const hasCue = CUE.test(textBefore(text, index))
      if (!(hasCue || run.includes('+') || regions.length > 0) || OTHER_NUMBER.test(run)) continue
      if (!hasCue && FOOTNOTE.test(text.slice(index, at + 4))) continue
      // Another number may follow in the same run, so each gap is tried as the end, the last first.
      const ends = [...`${run} `.matchAll(/(?<=\d)[ /]/g)]
        .map((gap) => gap.index)
        .slice(0, MAX_GROUPS)
        .reverse()
      const rates = ends.map((end) => rate(run.slice(0, end), hasCue))
      const length = ends[rates.indexOf(Math.max(1, ...rates))]
      if (length)
        at = report(index + Number(run.startsWith('(') && !run.includes(')')), index + length)
      else if (ends.length < MAX_GROUPS) at = index + (ends.at(-1) as number)
    }
    for (const { index, 0: number } of findAll(text, NORTH_AMERICAN))
      report(index, index + number.length)
  }
}
