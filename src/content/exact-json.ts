/** JSON whose long numbers, such as 64-bit IDs and seeds, survive an edit. `JSON.parse` would round them. */
import { randomInt } from 'node:crypto'
import { type Json, parseJson } from '../util/json.js'
import { JSON_START, scanJson } from './json-text.js'

/** Leads the string that stands for such a number. It has no digit or letter that a rail could match. */
let mark: string | undefined

/** `undefined` if `text` is no JSON. `value` is what `JSON.parse` makes of it. */
export function parseExact(text: string, value: Json = parseJson(text)): Json {
  if (!hasLongNumber(value)) return value
  // Not at load: Workers allow no randomness then.
  mark ??= String.fromCharCode(...Array.from({ length: 6 }, () => randomInt(0xe000, 0xf900)))
  let marked = ''
  let done = 0
  scanJson(text, JSON_START, (kind, start, end) => {
    if (kind !== 'bare' || !/^-?\d{16,}$/.test(text.slice(start, end))) return
    if (Number.isSafeInteger(Number(text.slice(start, end)))) return
    marked += `${text.slice(done, start)}"${mark}${text.slice(start, end)}"`
    done = end
  })
  return done === 0 ? value : JSON.parse(marked + text.slice(done))
}

function hasLongNumber(value: Json): boolean {
  for (const open = [[value]]; open.length > 0; ) {
    const holder = open.pop()
    for (const item of Array.isArray(holder) ? holder : Object.values(holder as Json)) {
      if (typeof item === 'number' && Math.abs(item) > Number.MAX_SAFE_INTEGER) return true
      if (typeof item === 'object' && item !== null) open.push(item)
    }
  }
  return false
}

export function stringifyExact(value: Json): string {
  const json = JSON.stringify(value)
  if (mark === undefined || !json.includes(mark)) return json
  return json.replace(new RegExp(`"${mark}(?:(-?\\d+)")?`, 'g'), (_, digits) => digits ?? '"')
}
