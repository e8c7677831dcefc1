import { findEdits, PieceEditor } from './edits.js'

/**
 * Shares a rewritten text out among the pieces that were joined to make it, so that a piece which
 * the rewrite did not touch stays as it was.
 */
export function spreadRewrite(
  pieces: readonly string[],
  text: string,
  separator: '' | '\n',
): string[] {
  if (pieces.length === 1) return [text]
  if (separator) {
    const counts = pieces.map((piece) => piece.split(separator).length)
    const lines = text.split(separator)
    if (lines.length === counts.reduce((sum, count) => sum + count, 0)) {
      let next = 0
      return counts.map((count) => lines.slice(next, (next += count)).join(separator))
    }
  }
  const editor = new PieceEditor()
  editor.add(findEdits(pieces.join(separator), text))
  return pieces.map((piece, index) => {
    if (!separator || index === pieces.length - 1) return editor.take(piece)
    return editor.take(piece + separator).replace(/\n$/, '')
  })
}
