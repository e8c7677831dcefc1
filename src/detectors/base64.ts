/** Texts in base64, as in a Kubernetes Secret or an e-mail's body. */
import { isUtf8 } from 'node:buffer'
import { toRunFinder } from './matches.js'

/** One run, or lines of at least 60 characters and a last one. A line's end may be escaped or indented. */
const ENCODED =
  /(?<![A-Za-z\d+/])(?:[A-Za-z\d+/]{60,}(?:(?:\r?\n|(?:\\r)?\\n)[ \t]{0,24}[A-Za-z\d+/]{60,})*(?:(?:\r?\n|(?:\\r)?\\n)[ \t]{0,24}(?:[A-Za-z\d+/]{4}){0,14}(?:[A-Za-z\d+/]{4}|[A-Za-z\d+/]{2,3}(?==))(?![^\s"'=\\]))?|[A-Za-z\d+/]{16,}|[A-Za-z\d+/]{10,}(?==))={0,2}/y
const findRun = toRunFinder(/[A-Za-z\d+/]/, 10)
// biome-ignore lint/suspicious/noControlCharactersInRegex: they tell bytes from text
const BINARY = /[\0-\x08\x0e-\x1f]/

/** Reports each range that decodes to text. */
export function findEncoded(
  text: string,
  onText: (decoded: string, start: number, end: number) => void,
): void {
  for (let index = findRun(text), end = 0; index !== -1; index = findRun(text, end)) {
    ENCODED.lastIndex = index
    const found = ENCODED.exec(text)?.[0]
    end = index + (found?.length ?? 10)
    if (!found) continue
    const digits = found.replace(/\\[nr]/g, '')
    if (BINARY.test(Buffer.from(digits.slice(0, 64), 'base64').toString('latin1'))) continue
    const bytes = Buffer.from(digits, 'base64')
    const decoded = isUtf8(bytes) ? bytes.toString() : '\0'
    if (!BINARY.test(decoded)) onText(decoded, index, end)
  }
}

/** If `text` ends in lines of base64, the offset at which those lines begin. */
export function findOpenLines(text: string): number {
  if (!/[A-Za-z\d+/]{60}\r?\n[ \t]{0,24}[A-Za-z\d+/=]{0,200}$/.test(text.slice(-290)))
    return text.length
  const lines = text.split('\n')
  let start = text.length - (lines.pop() as string).length
  for (let line = lines.pop(); line !== undefined; line = lines.pop()) {
    const tail = /[A-Za-z\d+/]{60,200}\r?$/.exec(line.slice(-201))?.[0]
    if (!tail) break
    if (tail !== line.trimStart()) return start - 1 - tail.length
    start -= line.length + 1
  }
  return start
}
