/** Finds listed words as people type them: in any case, width, composition or spacing. */
import { escapeRegExp, isAscii, JOINING_SCRIPTS } from '../util/text.js'

/** Gets the index of the list that matched, and where. */
type OnMatch = (list: number, start: number, end: number) => void

const WORD_CHARACTER = `(?![${JOINING_SCRIPTS}])[\\p{L}\\p{N}\\p{M}]`
const ENDS_IN_WORD = new RegExp(`${WORD_CHARACTER}$`, 'u')
const STARTS_IN_WORD = new RegExp(`^${WORD_CHARACTER}`, 'u')
/** A character with the marks, or Hangul jamo, that compose with it. */
const CLUSTER = /.[\p{M}\u1160-\u11ff]{0,30}/gsuy
/** ASCII words with single spaces, and no mark after them. They fold by letter case alone. */
const PLAIN_RUN = /[!-~](?:[!-~]| (?=[!-~])){0,1000}(?![^\0-\x7f])/y
/** Text is folded this much at a time, so that memory does not grow with it. */
const PIECE = 16_384

/** `text` in the form in which words are compared. */
export function fold(text: string): string {
  return text.match(CLUSTER)?.map(foldCluster).join('') ?? ''
}

const folded = new Map<string, string>()

/** Through upper case and back, which also makes `ß` `ss`, `ς` `σ`, and the Turkish i's one. */
function foldCluster(cluster: string): string {
  let known = folded.get(cluster)
  if (known === undefined) {
    known = cluster
      .replace(/\p{Default_Ignorable_Code_Point}/gu, '')
      .normalize('NFKC')
      .toLowerCase()
      .toUpperCase()
      .toLowerCase()
      .replace('i\u0307', 'i')
      .replace('’', "'")
      .replace(/\s+/g, ' ')
      .normalize('NFC')
    // A longer cluster may be a slice that keeps its whole text alive.
    if (folded.size < 20_000 && cluster.length < 10) folded.set(cluster, known)
  }
  return known
}

export function createWordFinder(lists: readonly (readonly string[])[]) {
  const words = lists.map((list) => list.map((word) => fold(word).trim()))
  const expressions = words.flatMap((list, index) =>
    toExpressions(list).map((expression) => ({ index, expression })),
  )
  /** A match is certain once this many characters follow its start. */
  const reach = words.flat().reduce((longest, { length }) => Math.max(longest, length), 0) + 2

  function findInFolded(original: string, onMatch: OnMatch): void {
    const resume = expressions.map(() => 0)
    let text = ''
    let origins: number[] = []
    for (let at = 0; at < original.length; ) {
      const units: string[] = [text]
      for (const limit = origins.length + PIECE; at < original.length && origins.length < limit; ) {
        PLAIN_RUN.lastIndex = at
        const run = PLAIN_RUN.exec(original)?.[0]
        if (run) {
          units.push(run.toLowerCase())
          for (const end = at + run.length; at < end; at++) origins.push(at)
          continue
        }
        CLUSTER.lastIndex = at
        const cluster = CLUSTER.exec(original)?.[0] as string
        const unit = foldCluster(cluster)
        // One space stands for any run of them, so that a phrase fits within `reach`.
        if (unit && !(unit === ' ' && units.at(-1)?.endsWith(' '))) {
          units.push(unit)
          for (let count = 0; count < unit.length; count++) origins.push(at)
        }
        at += cluster.length
      }
      text = units.join('')
      const settled = at < original.length ? Math.max(0, text.length - reach) : text.length
      const kept = Math.max(0, settled - 2)
      expressions.forEach(({ index, expression }, number) => {
        let next = resume[number] as number
        forEachMatch(expression, text, next, (start, end) => {
          if (start >= settled) return
          // A match that ends inside what one character folded to covers that whole character.
          for (next = end; origins[end] === origins[next - 1]; ) end++
          onMatch(index, origins[start] as number, origins[end] ?? at)
        })
        resume[number] = Math.max(next, settled) - kept
      })
      text = text.slice(kept)
      origins = origins.slice(kept)
    }
  }

  return (original: string, onMatch: OnMatch): void => {
    if (expressions.length === 0) return
    if (!isAscii(original)) {
      findInFolded(original, onMatch)
      return
    }
    const text = original.toLowerCase()
    for (const { index, expression } of expressions)
      forEachMatch(expression, text, 0, (start, end) => onMatch(index, start, end))
  }
}

/** One expression per kind of boundary: a Unicode class per word would make long lists slow. */
function toExpressions(words: readonly string[]): RegExp[] {
  const kinds = new Map<string, { before: string; after: string; bodies: string[] }>()
  for (const word of words.toSorted((a, b) => b.length - a.length)) {
    const before = STARTS_IN_WORD.test(word) ? `(?<!${WORD_CHARACTER})` : ''
    const after = ENDS_IN_WORD.test(word) ? `(?!${WORD_CHARACTER})` : ''
    const kind = kinds.get(before + after) ?? { before, after, bodies: [] }
    kind.bodies.push(escapeRegExp(word).replace(/ +/g, '\\s+'))
    kinds.set(before + after, kind)
  }
  return [...kinds.values()].map(
    ({ before, after, bodies }) => new RegExp(`${before}(?:${bodies.join('|')})${after}`, 'gu'),
  )
}

/** Reports each match of a global expression that is not empty. */
export function forEachMatch(
  expression: RegExp,
  text: string,
  from: number,
  onMatch: (start: number, end: number) => void,
): void {
  for (let at = from; at <= text.length; ) {
    expression.lastIndex = at
    const found = expression.exec(text)
    if (!found) return
    const end = found.index + found[0].length
    if (found[0]) onMatch(found.index, end)
    at = found[0] ? end : end + ((text.codePointAt(end) ?? 0) > 0xffff ? 2 : 1)
  }
}
