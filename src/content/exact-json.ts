/** JSON whose long numbers, such as 64-bit IDs and seeds, survive an edit. `JSON.parse` would round them. */
import { randomInt } from 'node:crypto'
import { GrowingText } from '../util/growing-text.js'
import { type Json, parseJson } from '../util/json.js'
import { JSON_START, scanJson } from './json-text.js'

const SHORT_STRING = 100
const AFTER_KEY = /"\s*:/y
/** Leads the string that stands for such a number. It has no digit or letter that a rail could match. */
let mark: string | undefined

/** `undefined` if `text` is no JSON. `value` is what `JSON.parse` makes of it. */
export function parseExact(text: string, value: Json = parseJson(text)): Json {
  if (!hasLongNumber(value)) return value
  // Not at load: Workers allow no randomness then.
  mark ??= String.fromCharCode(...Array.from({ length: 6 }, () => randomInt(0xe000, 0xf900)))
  // The second parse leaves out long strings, so that a large body is not held twice.
  const outline = new GrowingText()
  let done = 0
  scanJson(text, JSON_START, (kind, start, end) => {
    const token = text.slice(start, end)
    AFTER_KEY.lastIndex = end
    const isLong =
      kind === 'string'
        ? token.length > SHORT_STRING && !AFTER_KEY.test(text)
        : /^-?\d{16,}$/.test(token) && !Number.isSafeInteger(Number(token))
    if (!isLong) return
    outline.add(text.slice(done, start) + (kind === 'string' ? '' : `"${mark}${token}"`))
    done = end
  })
  return done === 0 ? value : fillStrings(JSON.parse(outline + text.slice(done)), value)
}

/** Gives `outline` the strings of `value`, which has the same shape. */
function fillStrings(outline: Json, value: Json): Json {
  for (const open = [[outline, value]]; open.length > 0; ) {
    const [to, from] = open.pop() as Json
    for (const key of Array.isArray(from) ? from.keys() : Object.keys(from)) {
      if (typeof from[key] === 'string') to[key] = from[key]
      else if (typeof from[key] === 'object' && from[key] !== null) open.push([to[key], from[key]])
    }
  }
  return outline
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
  return json.replace(new RegExp(`"${mark}(-?\\d+)"|(")${mark}`, 'g'), '$1$2')
}
