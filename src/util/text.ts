import { inspect } from 'node:util'

/** For a character class: the scripts that put no spaces between words. */
export const UNSPACED_SCRIPTS = ['Han', 'Hiragana', 'Katakana', 'Thai', 'Lao', 'Khmer', 'Myanmar']
  .map((script) => `\\p{scx=${script}}`)
  .join('')

/** Those, and Korean, which spaces its words but writes particles straight after them. */
export const JOINING_SCRIPTS = `${UNSPACED_SCRIPTS}\\p{scx=Hangul}`

/** Many times as quick as a regular expression. */
export function isAscii(text: string): boolean {
  return Buffer.byteLength(text) === text.length
}

/** The source of a regular expression that matches `text` as it is. */
export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&')
}

/** The first `max` code points of `text`. */
export function firstCodePoints(text: string, max: number): string {
  if (text.length <= max) return text
  let end = 0
  for (let count = 0; count < max && end < text.length; count++) {
    end += (text.codePointAt(end) ?? 0) > 0xffff ? 2 : 1
  }
  return text.slice(0, end)
}

/** `value` as text, cut to `max` code points plus `...`. */
export function truncate(value: unknown, max = 200): string {
  const text = asText(value)
  const head = firstCodePoints(text, max)
  return head.length < text.length ? `${head}...` : text
}

function asText(value: unknown): string {
  if (typeof value !== 'object' || value === null || value instanceof Error) return String(value)
  try {
    return JSON.stringify(value) ?? ''
  } catch {
    return inspect(value, { breakLength: Number.POSITIVE_INFINITY })
  }
}
