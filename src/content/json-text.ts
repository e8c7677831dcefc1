/** Reads JSON as it streams: where its strings and numbers are, and what its escapes stand for. */

/** Where a reader stands between two pieces of one text. */
export interface JsonState {
  readonly inString: boolean
  readonly afterValue: boolean
  readonly depth: number
}

export const JSON_START: JsonState = { inString: false, afterValue: false, depth: 0 }

/** Gets the inside of a string, or a number or literal. */
export type OnValue = (kind: 'string' | 'bare', start: number, end: number) => void

/** White space, a Markdown fence, or a number or literal that may be unfinished. */
const TOKEN = /\s+|`{1,3}(?:json|js?o?$)?|[\w.+-]+/iy
const BARE = /^(?:-?\d+(?:\.\d+)?(?:e[+-]?\d+)?|true|false|null)$/i
const UNFINISHED = /^(?:-|-?\d[\d.e+-]*|t(?:r(?:ue?)?)?|f(?:a(?:l(?:se?)?)?)?|n(?:u(?:ll?)?)?)$/i
const STRING_STOP = /["\\]/g

/**
 * Reports each value of `text`, which may stop anywhere. Returns the state at its end, or `undefined`
 * if it is no JSON, in which case the values that were reported mean nothing.
 */
export function scanJson(text: string, from: JsonState, onValue?: OnValue): JsonState | undefined {
  let { inString, afterValue, depth } = from
  let at = 0
  while (at < text.length) {
    if (inString) {
      const end = findStringEnd(text, at)
      onValue?.('string', at, end)
      inString = end === text.length
      afterValue = true
      at = end + 1
      continue
    }
    const first = text.charAt(at++)
    if (first === '{' || first === '[') {
      // At the top, one value may follow another, as in JSON lines.
      if (afterValue && depth > 0) return undefined
      depth++
      afterValue = false
    } else if (first === '}' || first === ']' || first === ',' || first === ':') {
      if (depth === 0) return undefined
      afterValue = first === '}' || first === ']'
      if (afterValue) depth--
    } else if (first === '"') {
      if (afterValue) return undefined
      inString = true
    } else {
      TOKEN.lastIndex = --at
      const token = TOKEN.exec(text)?.[0]
      if (token === undefined) return undefined
      at += token.length
      if (first === '`' || !token.trim()) continue
      if (afterValue || depth === 0 || !(at === text.length ? UNFINISHED : BARE).test(token))
        return undefined
      onValue?.('bare', at - token.length, at)
      afterValue = true
    }
  }
  return { inString, afterValue, depth }
}

function findStringEnd(text: string, from: number): number {
  STRING_STOP.lastIndex = from
  for (let found: RegExpExecArray | null; (found = STRING_STOP.exec(text)); STRING_STOP.lastIndex++)
    if (found[0] === '"') return found.index
  return text.length
}

/** A text with its JSON escapes decoded. `toRaw` turns an offset in it into one in the original. */
export interface Decoded {
  readonly text: string
  toRaw(offset: number): number
}

const ESCAPE = /\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g
const SHORT: Record<string, string> = { b: '\b', f: '\f', n: '\n', r: '\r', t: '\t' }

export function decodeEscapes(raw: string): Decoded {
  if (!raw.includes('\\')) return { text: raw, toRaw: (offset) => offset }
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
  for (const { index, 0: found } of raw.matchAll(ESCAPE)) {
    copyTo(index)
    const letter = found.charAt(1)
    origins[length] = at
    units[length++] =
      letter === 'u' ? Number.parseInt(found.slice(2), 16) : (SHORT[letter] ?? letter).charCodeAt(0)
    at += found.length
  }
  copyTo(raw.length)
  origins[length] = raw.length
  const text = Buffer.from(units.buffer, 0, 2 * length).toString('utf16le')
  return { text, toRaw: (offset) => origins[offset] as number }
}
