import { type Edit, findEdits, moveOffsets } from '../content/edits.js'
import type { Piece } from './protocol.js'

/** One text of a reply as the model wrote it and as it has left, so that its copies and citations can follow. */
export class Rewrite {
  written = ''
  checked = ''
  #left = ''
  #edits: Edit[] | undefined

  /** Returns `piece`, made to report here as it leaves. */
  readonly follow = (piece: Piece): Piece => {
    if (!('text' in piece) || piece.type === 'other') return piece
    this.written += piece.text
    const source: Piece['source'] = (checked, modified) => {
      this.#left += piece.text
      this.checked += (checked as typeof piece).text
      this.#edits = undefined
      piece.source?.(checked, modified)
    }
    return { ...piece, source }
  }

  /** A copy of `citations` whose offsets point at the same words. */
  move<T>(citations: T): T {
    return moveOffsets(citations, (this.#edits ??= findEdits(this.#left, this.checked)))
  }
}
