/** A judge's policy. The judge may repeat the checked text anywhere, so only the policy's own words become evidence. */
import { createWordFinder, fold } from '../detectors/words.js'

/** Words are compared by so many letters, so that `medicine` finds `medical`. */
const STEM = 5

interface Sentence {
  readonly line: number
  readonly text: string
  readonly stems: ReadonlySet<string>
}

export class Policy {
  readonly #text: string
  readonly #lines: string[]
  readonly #sentences: Sentence[]

  constructor(text: string) {
    this.#text = text
    this.#lines = text.split(/\r\n?|\n/)
    this.#sentences = this.#lines.flatMap((line, at) =>
      line
        .split(/(?<=\p{L}[.!?;]) +|(?<=[。！？])/u)
        .filter((sentence) => sentence.trim())
        .map((sentence) => ({ line: at + 1, text: sentence.trim(), stems: toStems(sentence) })),
    )
  }

  /** The policy as the judge gets it. */
  get numbered(): string {
    return this.#lines.map((line, at) => (line.trim() ? `[${at + 1}] ${line}` : '')).join('\n')
  }

  /** What a judge's answer says was broken: the policy's words for it, and their line. */
  findBroken(category: string, named: number): { category: string; line?: number } {
    const own = this.#sentences.filter(({ line }) => line === named)
    const candidates = own.length > 0 ? own : this.#sentences
    if (category.length <= this.#text.length && fold(category).trim()) {
      const find = createWordFinder([[category]])
      for (const line of new Set(candidates.map((sentence) => sentence.line))) {
        const text = this.#lines[line - 1] as string
        let words: string | undefined
        find(text, (_list, start, end) => void (words ??= text.slice(start, end)))
        if (words) return { category: words, line }
      }
    }
    const closest = this.#findClosest(category, candidates)
    if (closest) return { category: closest.text, line: closest.line }
    if (own.length === 0) return { category: 'other' }
    return { category: own.map(({ text }) => text).join(' '), line: named }
  }

  /** The one sentence that has most of the category's words. A word counts less if many have it. */
  #findClosest(category: string, candidates: readonly Sentence[]): Sentence | undefined {
    const scores = candidates.map(() => 0)
    for (const stem of toStems(category.slice(0, 1000))) {
      const having = candidates.flatMap(({ stems }, at) => (stems.has(stem) ? at : []))
      for (const at of having) (scores[at] as number) += 1 / having.length
    }
    const best = Math.max(...scores)
    const isClear = best > 0 && scores.indexOf(best) === scores.lastIndexOf(best)
    return isClear ? candidates[scores.indexOf(best)] : undefined
  }
}

function toStems(text: string): Set<string> {
  const words = fold(text).match(/\p{L}{4,}/gu) ?? []
  return new Set(words.map((word) => word.replace(/(?<=...[^s])s$/, '').slice(0, STEM)))
}
