import { type OnRange, standsAlone } from './matches.js'

/** Digits as they are printed on a card, or with no separator. A longer form comes first. */
const FORMS = [
  /\d{13,19}/y,
  /\d{4}(?:(?: {1,2}|[.-]| - )\d{4}){3}[ -]\d{3}/y,
  /\d{4}(?:(?: {1,2}|[.-]| - )\d{4}){3}/y,
  /\d{4}[ .-]\d{6}[ .-]\d{4,5}/y,
  /\d{4}(?:[ -]\d{4}){2}[ -]\d{1,3}/y,
  /\d{8}[ -]\d{8}/y,
]
/** Each network's prefixes and lengths. One in ten random numbers passes the checksum alone. */
const ISSUED =
  /^(?:4\d{12}(?:\d{3}){0,2}|(?:5\d|2[2-6]|35|8[12])\d{14}|27(?:[01]\d|20)\d{12}|3[47]\d{13}|3[0689]\d{12}(?:\d\d)?|6\d{15,18}|(?:2131|1800)\d{11})$/

export function findCards(text: string, onRange: OnRange): void {
  let done = 0
  for (const { index } of text.matchAll(/(?<!\d)\d{4}/g)) {
    for (const form of index < done ? [] : FORMS) {
      form.lastIndex = index
      const digits = form.exec(text)?.[0].replace(/\D/g, '')
      if (!digits || !ISSUED.test(digits) || !passesLuhn(digits)) continue
      if (!standsAlone(text, index, form.lastIndex)) continue
      onRange(index, (done = form.lastIndex))
      break
    }
  }
}

function passesLuhn(digits: string): boolean {
  let sum = 0
  for (let at = 0; at < digits.length; at++) {
    const value = Number(digits[at]) * (2 - ((digits.length - at) % 2))
    sum += value > 9 ? value - 9 : value
  }
  return sum % 10 === 0
}
