/** Finds listed words as people type them: in any case, width, composition or spacing. */
import { UNSPACED_SCRIPTS } from '../util/text.js'

export type Match = [start: number, end: number]

/** Korean spaces its words, but writes particles straight after them. */
const NO_BOUNDARIES = `[${UNSPACED_SCRIPTS}\\p{scx=Hangul}]`
const WORD_CHARACTER = `(?!${NO_BOUNDARIES})[\\p{L}\\p{N}\\p{M}]`
const ENDS_IN_WORD = new RegExp(`${WORD_CHARACTER}$`, 'u')
const STARTS_IN_WORD = new RegExp(`^${WORD_CHARACTER}`, 'u')
const NON_ASCII = /\P{ASCII}/u
/** A character with the marks, or Hangul jamo, that compose with it. */
const CLUSTER = /.[\p{M}\u1160-\u11ff]{0,30}/gsu

/** Text folded for comparison, and for each of its offsets the offset in the original. */
export interface Folded {
  readonly text: string
  readonly origins?: readonly number[]
}

export function fold(original: string): Folded {
  if (!NON_ASCII.test(original)) return { text: original.toLowerCase() }
  const origins: number[] = []
  const known = new Map<string, string>()
  const text = original.replace(CLUSTER, (cluster, offset: number) => {
    const folded = known.get(cluster) ?? foldCluster(cluster)
    known.set(cluster, folded)
    for (let unit = 0; unit < folded.length; unit++) origins.push(offset)
    return folded
  })
  origins.push(original.length)
  return { text, origins }
}

/** Through upper case and back, which also makes `ß` `ss`, `ς` `σ`, and the Turkish i's one. */
function foldCluster(cluster: string): string {
  return cluster
    .replace(/\p{Default_Ignorable_Code_Point}/gu, '')
    .normalize('NFKC')
    .toLowerCase()
    .toUpperCase()
    .toLowerCase()
    .replace('i\u0307', 'i')
    .replace('’', "'")
    .normalize('NFC')
}

export function wordFinder(words: readonly string[]): (folded: Folded) => Match[] {
  const sources = words
    .map((word) => fold(word).text.trim())
    .sort((a, b) => b.length - a.length)
    .map((word) => ({
      before: STARTS_IN_WORD.test(word) ? `(?<!${WORD_CHARACTER})` : '',
      after: ENDS_IN_WORD.test(word) ? `(?!${WORD_CHARACTER})` : '',
      body: word.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&').replace(/\s+/g, '\\s+'),
    }))
  // One expression per kind of boundary: a Unicode class per word would make long lists slow.
  const kinds = new Map<string, { before: string; after: string; bodies: string[] }>()
  for (const { before, after, body } of sources) {
    const kind = kinds.get(before + after) ?? { before, after, bodies: [] }
    kind.bodies.push(body)
    kinds.set(before + after, kind)
  }
  const expressions = [...kinds.values()].map(
    ({ before, after, bodies }) => new RegExp(`${before}(?:${bodies.join('|')})${after}`, 'gu'),
  )
  return ({ text, origins }) => {
    const matches = expressions.flatMap((expression) => matchesOf(expression, text))
    return origins ? matches.map((match) => inOriginal(match, origins)) : matches
  }
}

/** A match that ends inside what one character folded to covers that whole character. */
function inOriginal([start, end]: Match, origins: readonly number[]): Match {
  let after = end
  while (origins[after] === origins[end - 1]) after++
  return [origins[start] as number, origins[after] as number]
}

/** `expression` must be global. */
export function matchesOf(expression: RegExp, text: string): Match[] {
  const matches: Match[] = []
  // `matchAll` copies the expression on every call, and most texts have no match.
  if (text.search(expression) === -1) return matches
  for (const { index, 0: found } of text.matchAll(expression)) {
    if (found) matches.push([index, index + found.length])
  }
  return matches
}
