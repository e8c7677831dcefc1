/** Secrets by their formats and their names. Randomness alone would also flag hashes, IDs and encoded data. */

import type { Find, OnMatch } from '../content/search.js'
import { findEncoded, findOpenLines } from './base64.js'
import { findCardCodes } from './card.js'
import { KEY_FORMATS } from './key-formats.js'
import { findAll, textBefore, toRunFinder } from './matches.js'
import { findNamedSecrets } from './named-secrets.js'
import { findOpenRun, MAX_OPEN } from './patterns.js'
import { findDefault, isMadeOfWords, isPlaceholder } from './stand-ins.js'

const KEY_START = '-----BEGIN [A-Z\\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----'
const KEY_END = '-----END [A-Z\\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----'
/** Line ends may be escaped, and lines may be indented or quoted. */
const GAP = '(?:[\\s>]|\\\\[nr]){1,40}'
const HEADER = '[\\w-]{1,20}: [^\\n\\\\]{0,100}'

/** The first group of each, if it has one, is the secret. */
const FORMATS: [label: string, format: RegExp][] = [
  [
    'api_key',
    new RegExp(
      `(?<![A-Za-z\\d])(?:${Object.values(KEY_FORMATS)
        .map(({ source }) => source)
        .join('|')})`,
      'dg',
    ),
  ],
  [
    'jwt',
    /(?<![\w-])ey[AJ][\w-]{8,}\.ey[AJ][\w-]{2,}\.[\w-]*|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}/dg,
  ],
  // A key that was cut short has no last line.
  [
    'private_key',
    new RegExp(
      `${KEY_START}(?:(?:(?!-----)[^]){20,${MAX_OPEN}}${KEY_END}|(?:${GAP}${HEADER}){0,4}(?:(?:${GAP})?[A-Za-z\\d+/=]{20,4096}){1,400})`,
      'dg',
    ),
  ],
  ['bearer_token', /\bbearer {1,3}((?=[\w.~+/-]{0,200}\d)[\w.~+/-]{15,}[\w+/]=*)/dgi],
  [
    'bearer_token',
    /\bauthorization["']?\s{0,3}[:=]\s{0,3}["']?(?:basic|bearer|token) {1,3}([\w.~+/-]{11,}[\w+/]=*)/dgi,
  ],
  ['api_key', /\bcookie: [^\n]{0,70}?(?:sess(?:ion)?(?:_?id)?|\bsid)=([\w.%+/=-]{16,})/dgi],
  ['password', /:\/\/[^\s:/@"'?#]{0,128}:(?!\w{1,4}@example\.)([^\s/"]{1,256})@(?=[\w[])/dg],
]

export const SECRET_LABELS = [...new Set(FORMATS.map(([label]) => label))]

const OPEN_KEY = new RegExp(`^${KEY_START}(?:(?:${GAP}${HEADER}){0,4}[\\w\\s>+/=\\\\-]*)$`)

/** No key of a known format is shorter. */
const findLongWord = toRunFinder(/[\w.~+/-]/, 18)

/** The shortest secret with its name is like `cvv 123`. Most of a JSON text's strings and numbers are shorter. */
const MIN_LENGTH = 7

export const findSecrets: Find = (text, onMatch) => {
  if (text.length >= MIN_LENGTH) findIn(text, onMatch, true)
}

function findIn(text: string, onMatch: OnMatch, decodes: boolean): void {
  let claimed: Uint8Array | undefined
  // A value that has both a format and a name counts once.
  function report(label: string, start: number, end: number) {
    claimed ??= new Uint8Array(text.length)
    if (claimed[start] && claimed[end - 1]) return
    claimed.fill(1, start, end)
    onMatch(label, start, end)
  }
  for (const [label, format] of FORMATS.slice(findLongWord(text) >= 0 ? 0 : 2)) {
    for (const found of findAll(text, format)) {
      const whole = found.indices?.[1] ?? [found.index, found.index + found[0].length]
      const [start, end] = (label === 'password' && findDefault(text, whole[0])) || whole
      const value = text.slice(start, end)
      // A product's default password is the product's name.
      const isDefault =
        label === 'password' &&
        /^[a-z]+$/.test(value) &&
        new RegExp(`${value}\\w*(?:\\+\\w+)?://${value}:$`).test(textBefore(text, start))
      if (!isDefault && !isStandIn(label, value)) report(label, start, end)
    }
  }
  findNamedSecrets(text, report)
  findCardCodes(text, (start, end) => report('password', start, end))
  if (decodes)
    findEncoded(text, (decoded, start, end) => {
      const label = findInDecoded(decoded, textBefore(text, start))
      if (label) report(label, start, end)
    })
}

/** `before` is what stands before the encoded text. It may have the secret's name. */
function findInDecoded(decoded: string, before: string): string | undefined {
  if (/\bBasic $/.test(before) && /^[^\s:]+:\S{4,}$/.test(decoded)) return 'bearer_token'
  const name = /([\w.-]+)["']?: ?["']?$/.exec(before)?.[1]
  const lead =
    name && !/\s/.test(decoded.trim()) ? `${name.toUpperCase().replaceAll('-', '_')}=` : ''
  let first: string | undefined
  for (const text of new Set([decoded, lead + decoded]))
    findIn(text, (label) => void (first ??= label), false)
  return first
}

function isStandIn(label: string, value: string): boolean {
  if (label === 'jwt' && !/\.ey[AJ]/.test(value))
    return !/"(?:alg|enc)"/.test(
      Buffer.from(value.slice(0, value.indexOf('.')), 'base64url').toString(),
    )
  if (label === 'private_key') return !/[A-Za-z\d+/]{20}/.test(value)
  if (label === 'password')
    return (
      isPlaceholder(value) || /^[A-Z]+(?:_[A-Z]+)+$|^(?:pass(?:word)?|PASS(?:WORD)?)$/.test(value)
    )
  // Words joined by dashes can begin as OpenAI's keys do.
  const isPhrase =
    value.startsWith('sk-') &&
    !/[A-Za-z\d]{20}|\d.*[A-Z]|[A-Z].*\d|-[\da-f]{12}$/.test(value.slice(0, 100))
  return (
    isPhrase || isPlaceholder(value.slice(0, 100)) || (!/\d/.test(value) && isMadeOfWords(value))
  )
}

/** Where a secret may have begun that has not ended yet. */
export function findOpenSecret(text: string): number {
  const start = text.lastIndexOf('-----BEGIN ')
  const rest = start === -1 ? '' : text.slice(start)
  const lines = findOpenLines(text)
  const isOpen = rest.length < MAX_OPEN && OPEN_KEY.test(rest) && !/-----END [^-]*-----/.test(rest)
  return isOpen
    ? start
    : Math.min(findOpenRun(text), lines > text.length - MAX_OPEN ? lines : text.length)
}
