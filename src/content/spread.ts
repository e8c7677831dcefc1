/**
 * Shares a rewritten text out among the pieces that were joined to make it, so that a piece which
 * the rewrite did not touch stays as it was. A piece with nothing left of it is `undefined`.
 */
export function spreadRewrite(
  pieces: readonly string[],
  text: string,
  separator: '' | '\n',
): (string | undefined)[] {
  if (pieces.length > 1 && separator) {
    const counts = pieces.map((piece) => piece.split(separator).length)
    const lines = text.split(separator)
    if (lines.length === counts.reduce((sum, count) => sum + count)) {
      let next = 0
      return counts.map((count) => lines.slice(next, (next += count)).join(separator))
    }
  }
  let [first, last] = [0, pieces.length - 1]
  let rest = text
  for (
    let head: string;
    first < last && rest.startsWith((head = pieces[first] + separator));
    first++
  )
    rest = rest.slice(head.length)
  for (let tail: string; first < last && rest.endsWith((tail = separator + pieces[last])); last--)
    rest = rest.slice(0, rest.length - tail.length)
  return pieces.map((piece, index) => {
    if (index < first || index > last) return piece
    return index === first ? rest : undefined
  })
}
