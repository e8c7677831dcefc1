import { type OnRange, standsAlone, textBefore } from './matches.js'

/** No number has the area 000, 666 or 9xx, the group 00 or the serial 0000. */
const SSN = /(?<!\d)(?!000|666|9)\d{3}([ .-]?)(?!00)\d{2}\1(?!0000)\d{4}(?!\d)/g
const CUE = /(?:ssn|social[ _-]?security)\D{0,20}$/i

/** Nine digits with no separator count only after a word that says what they are. */
export function findSsns(text: string, onRange: OnRange): void {
  for (const { index, 0: found, 1: separator } of text.matchAll(SSN)) {
    const [before, end] = [textBefore(text, index), index + found.length]
    const isInPhone = separator === ' ' && /\+\d{1,3} $/.test(before)
    if (standsAlone(text, index, end) && !isInPhone && (separator || CUE.test(before)))
      onRange(index, end)
  }
}
