import { findAll, type OnRange, standsAlone } from './matches.js'

/** Digits as they are printed on a card, or with no separator. A longer form comes first. */
const FORMS = [
  /\d{13,19}/y,
  /\d{4}(?:(?: {1,2}|[.-]| - )\d{4}){3}[ -]\d{1,3}(?!\d|\/)/y,
  /\d{4}(?:(?: {1,2}|[.-]| - )\d{4}){3}/y,
  /\d{4}[ .-]\d{6}[ .-]\d{4,5}/y,
  /\d{4}(?:[ -]\d{4}){2}[ -]\d{1,3}/y,
  /\d{8}[ -]\d{8}/y,
]
/** Each network's prefixes and lengths. One in ten random numbers passes the checksum alone. */
const ISSUED =
  /^(?:4\d{12}(?:\d{3}){0,2}|4\d{17}|(?:5[1-5]|2[2-6]|82)\d{14}|27(?:[01]\d|20)\d{12}|3[47]\d{13}|3[0689]\d{12}(?:\d{2,5})?|(?:5[06-9]|6\d|35|81)\d{14,17}|220[0-4]\d{13,15}|9792\d{12}|(?:2131|1800)\d{11})$/

export function findCards(text: string, onRange: OnRange): void {
  let done = 0
  for (const { index } of findAll(text, /(?<!\d)\d{4}/g)) {
    for (const form of index < done ? [] : FORMS) {
      form.lastIndex = index
      const digits = form.exec(text)?.[0].replace(/\D/g, '')
      if (!digits || !ISSUED.test(digits) || !passesLuhn(digits)) continue
      if (!standsAlone(text, index, form.lastIndex)) continue
      onRange(index, (done = form.lastIndex))
      break
    }
  }
  findCardCodes(text, onRange)
}

const CODE =
  /(?:cv[vc]2?|security[ _-]?code|card[ _-]?code)(?:[ _-]?(?:code|number))?(?: is)?["'`:=#>() -]{1,6}(\d{3,4})(?![\w]|[.,/-]\d)/gi

/** A card's security code has no checksum, so only its name shows what it is. */
export function findCardCodes(text: string, onRange: OnRange): void {
  for (const { index, 0: found, 1: code = '' } of findAll(text, CODE))
    onRange(index + found.length - code.length, index + found.length)
}

function passesLuhn(digits: string): boolean {
  let sum = 0
  for (let at = 0; at < digits.length; at++) {
    const value = Number(digits[at]) * (2 - ((digits.length - at) % 2))
    sum += value > 9 ? value - 9 : value
  }
  return sum % 10 === 0
}
