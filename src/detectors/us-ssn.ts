import { findAll, type OnRange, standsAlone, textBefore } from './matches.js'

/** No number has the area 000, 666 or 9xx, the group 00 or the serial 0000. */
const SSN = /(?<!\d)(?!000|666|9)\d{3}( - |[ ./-]?)(?!00)\d{2}( - |[ ./-]?)(?!0000)\d{4}(?!\d)/g
const CUE = /(?:ssn|\bss ?#|social[ _-]?security)\D{0,20}$/i
/** Other numbers are also written as three digits, a dash and six more. */
const OTHER_CUE =
  /(?:order|invoice|ticket|ref|part|sku|item|case|serial|account|\bid|\bno\b|tel|phone|fax|call|lines?|pages?|range|#)\D{0,12}$|[\d/] ?$/i

export function findSsns(text: string, onRange: OnRange): void {
  for (const { index, 0: found, 1: first, 2: second } of findAll(text, SSN)) {
    const [before, end] = [textBefore(text, index), index + found.length]
    const isInPhone = first === ' ' && /\+\d{1,3} $/.test(before)
    const isUsual = first === second && /^[ .-]$/.test(first as string) && !isInPhone
    const isRunTogether = first === '-' && !second && !OTHER_CUE.test(before)
    if (standsAlone(text, index, end) && (isUsual || isRunTogether || CUE.test(before)))
      onRange(index, end)
  }
}
