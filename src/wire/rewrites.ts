import { applyEdits, type Edit, findEdits, OffsetMap } from '../content/edits.js'
import { GrowingText } from '../util/growing-text.js'
import type { Piece } from './protocol.js'

/** One text of a reply as the model wrote it and as it has left, so that its copies and citations can follow. */
export class Rewrite {
  readonly #written = new GrowingText()
  /** The pieces that left with another text. */
  readonly #changes: Edit[] = []
  /** How much of what was written has left. */
  #left = 0
  readonly #offsets = new OffsetMap()
  /** The changed pieces that `#offsets` lacks, each with its start in the unit of citations. */
  readonly #unmapped: { start: number; before: string; after: string }[] = []
  readonly #measure: (text: string) => number
  /** How much has left, in the unit of citations. */
  #measured = 0

  /** `measure` gives a text's length in the unit that citations count in. */
  constructor(measure = (text: string) => text.length) {
    this.#measure = measure
  }

  get written(): string {
    return this.#written.toString()
  }

  get checked(): string {
    return applyEdits(this.written.slice(0, this.#left), this.#changes)
  }

  /** Returns `piece`, made to report here as it leaves. */
  readonly follow = (piece: Piece): Piece => {
    if (!('text' in piece) || piece.type === 'other') return piece
    this.#written.add(piece.text)
    const source: Piece['source'] = (checked, modified) => {
      const [start, { text }] = [this.#left, checked as typeof piece]
      this.#left += piece.text.length
      if (text !== piece.text) {
        this.#changes.push({ start, end: this.#left, text })
        this.#unmapped.push({ start: this.#measured, before: piece.text, after: text })
      }
      this.#measured += this.#measure(piece.text)
      piece.source?.(checked, modified)
    }
    return { ...piece, source }
  }

  /** A copy of `citations` whose offsets point at the same words. */
  move<T>(citations: T): T {
    for (const { start, before, after } of this.#unmapped.splice(0)) {
      let [done, offset] = [0, start]
      for (const edit of findEdits(before, after)) {
        const from = offset + this.#measure(before.slice(done, edit.start))
        offset = from + this.#measure(before.slice(edit.start, edit.end))
        done = edit.end
        this.#offsets.add(from, offset, this.#measure(edit.text))
      }
    }
    return this.#offsets.move(citations)
  }
}
