import { type Edit, findEdits, PieceEditor } from './edits.js'

/**
 * Shares a rewritten text out among the pieces that were joined to make it, so that a piece which
 * the rewrite did not touch stays as it was. Without `edits`, the two texts are compared.
 */
export function spreadRewrite(
  pieces: readonly string[],
  text: string,
  separator: '' | '\n',
  edits?: readonly Edit[],
): string[] {
  if (pieces.length === 1) return [text]
  const byLines = separator && cutByLines(pieces, text)
  if (byLines) return byLines
  const editor = new PieceEditor()
  editor.add(edits ?? findEdits(pieces.join(separator), text))
  return pieces.map((piece, index) => {
    if (!separator || index === pieces.length - 1) return editor.take(piece)
    return editor.take(piece + separator).replace(/\n$/, '')
  })
}

/** Gives each piece as many lines of `text` as it had, or `undefined` if the number of lines has changed. */
function cutByLines(pieces: readonly string[], text: string): string[] | undefined {
  const cut: string[] = []
  let end = 0
  for (const piece of pieces) {
    const start = end
    let at = -1
    do {
      if (end > text.length) return undefined
      end = text.indexOf('\n', end) + 1 || text.length + 1
    } while ((at = piece.indexOf('\n', at + 1)) !== -1)
    cut.push(text.slice(start, end - 1))
  }
  return end > text.length ? cut : undefined
}
