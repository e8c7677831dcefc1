import { type Edit, PieceEditor } from '../../content/edits.js'
import { GrowingText } from '../../util/growing-text.js'
import { warnOnce } from '../../util/terminal.js'
import type { ConfiguredRail } from '../rail-groups.js'

/** So much of a match at either end, found in what left, shows that it was not masked whole. */
const SAMPLE = 24
const MAX_SAMPLED = 100

/** All that has left of a streamed text, kept for the rails whose matches can be longer than a window. */
export class Past {
  readonly #rails: readonly ConfiguredRail[]
  readonly #written = new GrowingText()
  readonly #editor = new PieceEditor()

  static keptFor(all: readonly ConfiguredRail[]): Past | undefined {
    const rails = all.filter(({ mode, detection }) => mode === 'enforce' && detection?.findLonger)
    return rails.length > 0 ? new Past(rails) : undefined
  }

  private constructor(rails: readonly ConfiguredRail[]) {
    this.#rails = rails
  }

  add(text: string, edits: readonly Edit[], start: number): void {
    this.#written.add(text)
    this.#editor.add(edits, start)
  }

  /** The first rail that missed a match in the whole text, which is reported. Call it once. */
  findMiss(contextSize: number): { rail: ConfiguredRail; text: string } | undefined {
    const text = this.#written.toString()
    const left = this.#editor.take(text)
    const hasLeft = (match: string) =>
      left.includes(match.slice(0, SAMPLE)) || left.includes(match.slice(-SAMPLE))
    const rail = this.#rails.find(({ detection }) =>
      detection?.findLonger?.(text, contextSize).slice(0, MAX_SAMPLED).some(hasLeft),
    )
    if (!rail) return undefined
    warnOnce(
      `the rail "${rail.name}" missed a match in a stream, and it has reached the reader. Give the rail a contextSize as large as its longest match`,
    )
    return { rail, text }
  }
}
