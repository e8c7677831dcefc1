/** Reads JSON as it streams: where its strings and numbers are. */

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
