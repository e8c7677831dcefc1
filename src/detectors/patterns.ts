import type { Detector, Find } from '../content/search.js'
import { createWordFinder, forEachMatch } from './words.js'

type Patterns = Readonly<Record<string, readonly (RegExp | string)[]>>

/** The most that a stream holds back for a match that is still open. */
export const MAX_OPEN = 16_384

/**
 * With `blocks`, a match may run across several JSON values. A rail that masks ignores such a match, since its
 * mask would destroy the values between.
 */
export function createPatternDetector(patterns: Patterns, blocks: boolean): Detector {
  const labels = Object.keys(patterns)
  const findWords = createWordFinder(
    Object.values(patterns).map((list) => list.filter((item) => typeof item === 'string')),
  )
  const expressions = Object.entries(patterns).flatMap(([label, list]) =>
    list
      .filter((item) => item instanceof RegExp)
      .map(({ source, flags }) => ({
        label,
        expression: new RegExp(source, `${flags.replace(/[gy]/g, '')}g`),
      })),
  )
  const finding =
    (some: typeof expressions): Find =>
    (text, onMatch) => {
      for (const { label, expression } of some)
        forEachMatch(expression, text, 0, (start, end) =>
          onMatch(label, ...widen(text, start, end)),
        )
    }
  const findExpressions = finding(expressions)
  const across = blocks
    ? expressions
    : expressions.filter(({ expression }) => isForJson(expression))
  return {
    readsKeys: expressions.length > 0,
    findAcross: across.length > 0 ? finding(across) : undefined,
    find(text, onMatch) {
      findExpressions(text, onMatch)
      findWords(text, (list, start, end) => onMatch(labels[list] as string, start, end))
    },
  }
}

/** An expression with a quote, other than in a class, is written for JSON's own syntax. */
function isForJson({ source }: RegExp): boolean {
  return source
    .replace(/\\.|\[(?:\\.|[^\]])*\]/g, (part) => (part.startsWith('[^') ? '' : part))
    .includes('"')
}

/** Moves a match's ends out of any character that they split. */
export function widen(text: string, start: number, end: number): [number, number] {
  const isLowHalf = (at: number) => at > 0 && (text.codePointAt(at - 1) ?? 0) > 0xffff
  const whole = end + Number(isLowHalf(end))
  const marks = /^\p{M}*/u.exec(text.slice(whole, whole + 30))?.[0].length ?? 0
  return [start - Number(isLowHalf(start)), whole + marks]
}

/** Where the run of ASCII with no space or quote begins that `text` ends in, as a token or an address would. */
export function findOpenRun(text: string): number {
  let start = text.length
  while (start > 0 && /[!#-~]/.test(text.charAt(start - 1))) {
    if (text.length - --start > MAX_OPEN) return text.length
  }
  return start
}
