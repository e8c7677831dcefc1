/** A text as a cell of CSV that is safe in a spreadsheet and a terminal, and back. */
import { printable } from '../util/terminal.js'

/** Where a formula could begin: also after each character at which a spreadsheet in another locale splits cells. */
const START = '(?<=^|[;\\t\\r\\n])'
const FORMULA = `'*[ "]{0,100}[=+\\-@＝＋－＠]`
const [UNESCAPED, ESCAPED] = [`${START}(?=${FORMULA})`, `${START}'(?=${FORMULA})`].map(
  (source) => new RegExp(source, 'g'),
) as [RegExp, RegExp]
const CODE = /\\u([\da-f]{4})/g

/** A cell keeps its line breaks and tabs, and nothing else that a terminal would obey. */
export function toCell(text: string): string {
  return text
    .replace(CODE, (code, hex) => (toControl(hex) ? `\\u005c${code.slice(1)}` : code))
    .replace(/[^\r\n\t]+|\r(?!\n)/g, printable)
    .replace(UNESCAPED, "'")
}

export function fromCell(cell: string): string {
  return cell.replace(ESCAPED, '').replace(CODE, (code, hex) => toControl(hex) ?? code)
}

/** The character with this code, if `toCell` writes it as a code. */
function toControl(hex: string): string | undefined {
  const character = String.fromCharCode(Number.parseInt(hex, 16))
  return character === '\\' || printable(character) !== character ? character : undefined
}
