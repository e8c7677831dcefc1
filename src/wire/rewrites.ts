import { type Edit, findEdits, moveOffsets, PieceEditor } from '../content/edits.js'
import { GrowingText } from '../util/growing-text.js'
import type { Piece } from './protocol.js'

/** One text of a reply as the model wrote it and as it has left, so that its copies and citations can follow. */
export class Rewrite {
  readonly #written = new GrowingText()
  /** The pieces that left with another text. */
  readonly #changes: Edit[] = []
  /** How much of what was written has left. */
  #left = 0
  #edits: Edit[] | undefined

  get written(): string {
    return this.#written.toString()
  }

  get checked(): string {
    const editor = new PieceEditor()
    editor.add(this.#changes)
    return editor.take(this.written.slice(0, this.#left))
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
        this.#edits = undefined
      }
      piece.source?.(checked, modified)
    }
    return { ...piece, source }
  }

  /** A copy of `citations` whose offsets point at the same words. */
  move<T>(citations: T): T {
    this.#edits ??= findEdits(this.written.slice(0, this.#left), this.checked)
    return moveOffsets(citations, this.#edits)
  }
}
