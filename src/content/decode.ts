/** A text as its reader will see it, with the way back to the offsets in the original. */

import { isAscii } from '../util/text.js'

export interface Decoded {
  readonly text: string
  /** Turns an offset in `text` into one in the original. */
  toRaw(offset: number): number
}

const ESCAPE = /\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g
/** Only signs are decoded. `%42` is more often the start of a number than the letter B. */
const ENCODED = /%(?:0[9AD]|2[\dA-F]|3[A-F]|40)|&(?:#\d{2,3}|#x[\dA-F]{2}|quot|nbsp|amp);/gi
/** A terminal's colour code, also one that is written out or cut off, and invisible characters. */
const INVISIBLE =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: a colour code begins with one
  /(?:\x1b|\\(?:x1b|u001b|033|e)(?=\[))(?:\[(?:\d{0,3};){0,12}\d{0,3}(?:[mK]|$)|$)|\p{Default_Ignorable_Code_Point}/gu
const NAMED: Record<string, string> = {
  b: '\b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  quot: '"',
  nbsp: ' ',
  amp: '&',
}

/** Decodes JSON's escapes. */
export function decodeEscapes(raw: string): Decoded {
  if (!raw.includes('\\')) return unchanged(raw)
  return decode(raw, ESCAPE, (found) => {
    const letter = found.charAt(1)
    return letter === 'u' ? fromCode(`0x${found.slice(2)}`) : (NAMED[letter] ?? letter)
  })
}

/** Decodes the signs that a URL or an HTML page spells out, such as `%40` and `&#64;`. */
export function decodeSigns(raw: string): Decoded {
  if (!raw.includes('%') && !raw.includes('&')) return unchanged(raw)
  return decode(raw, ENCODED, (found) => {
    if (found.startsWith('%')) return fromCode(`0x${found.slice(1)}`)
    const name = found.slice(1, -1).toLowerCase()
    return NAMED[name] ?? fromCode(`0${name.slice(1)}`)
  })
}

/** Leaves out what a reader does not see. An offset maps to the place after what was left out there. */
export function removeInvisible(raw: string): Decoded {
  const mayHaveColours = raw.includes('\x1b') || (raw.includes('\\') && raw.includes('['))
  return mayHaveColours || !isAscii(raw) ? decode(raw, INVISIBLE, () => '') : unchanged(raw)
}

/** For `removeInvisible`: the place before what was left out at `offset`. */
export function toRawEnd({ toRaw }: Decoded, offset: number): number {
  return offset && toRaw(offset - 1) + 1
}

function fromCode(number: string): string {
  return String.fromCharCode(Number(number))
}

function unchanged(text: string): Decoded {
  return { text, toRaw: (offset) => offset }
}

/** `toCharacter` gives the one character that a match stands for, or none. */
function decode(raw: string, pattern: RegExp, toCharacter: (found: string) => string): Decoded {
  if (raw.search(pattern) === -1) return unchanged(raw)
  const units = new Uint16Array(raw.length)
  const origins = new Uint32Array(raw.length + 1)
  let length = 0
  let at = 0
  const copyTo = (end: number) => {
    for (; at < end; at++) {
      origins[length] = at
      units[length++] = raw.charCodeAt(at)
    }
  }
  for (const { index, 0: found } of raw.matchAll(pattern)) {
    copyTo(index)
    const character = toCharacter(found)
    origins[length] = at
    if (character) units[length++] = character.charCodeAt(0)
    at += found.length
  }
  copyTo(raw.length)
  origins[length] = raw.length
  const text = Buffer.from(units.buffer, 0, 2 * length).toString('utf16le')
  return { text, toRaw: (offset) => origins[offset] as number }
}
