/** Reads a file of cases into records. Whatever it cannot read is an error that names the line. */
import { isUtf8 } from 'node:buffer'
import { parse } from 'csv-parse/sync'
import { fromCell } from '../../traces/cells.js'
import { messageOf } from '../../util/terminal.js'

export interface CaseRecord {
  readonly line: number
  readonly fields: readonly [name: string, value: unknown][]
}

/** A string, a brace, a line's end, or the start of anything else. Brackets and commas only part the cases. */
const TOKEN = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"|[^ \t,[\]]/g

export function readCaseFile(bytes: Buffer): CaseRecord[] {
  if (!isUtf8(bytes)) {
    const lines = bytes.toString('latin1').split('\n')
    const at = lines.findIndex((line) => !isUtf8(Buffer.from(line, 'latin1')))
    throw new Error(`line ${at + 1} is not UTF-8: save the file as UTF-8`)
  }
  const text = new TextDecoder().decode(bytes)
  return /^\s*(?:[[{]|$)/.test(text) ? readJson(text.replace(/\r\n?/g, '\n')) : readCsv(text)
}

/** Objects on lines of their own, indented, or in an array. */
export function readJson(text: string, firstLine = 1): CaseRecord[] {
  const records: CaseRecord[] = []
  let [line, depth] = [firstLine, 0]
  let start = { line, index: 0 }
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (token === '\n') line++
    else if (token === '{' && depth++ === 0) start = { line, index }
    else if (token === '}' && depth > 0 && --depth === 0)
      records.push(toRecord(text.slice(start.index, index + 1), start.line))
    else if (depth === 0 && token.trim())
      throw new Error(`line ${line}: expected a case such as {"text":"…","expect":"block"}`)
  }
  if (depth > 0) throw new Error(`line ${start.line}: a quote or a brace is not closed`)
  return records
}

function toRecord(json: string, line: number): CaseRecord {
  try {
    return { line, fields: Object.entries(JSON.parse(json)) }
  } catch (error) {
    throw new Error(`line ${line} is not JSON: ${messageOf(error)}`)
  }
}

/** A header, and a case on each row. A blank cell has no value. */
function readCsv(given: string): CaseRecord[] {
  // A title, or Excel's hint of the separator, may stand above the header. Its lines still count.
  const top = given.slice(0, 10_000).search(/^(?:[^\r\n]*[,;\t])? *"?text"? *(?:[,;\t]|$)/im)
  const title = given.slice(0, Math.max(top, 0))
  const csv = Buffer.from(title.replace(/[^\r\n]/g, '') + given.slice(title.length))
  const delimiter =
    /^[^,;\t\r\n]*([,;\t])/.exec(given.slice(title.length, title.length + 1000))?.[1] ?? ','
  const rows: { line: number; cells: string[] }[] = []
  let [line, offset] = [1, 0]
  let isBroken = false
  try {
    parse(csv, {
      delimiter,
      record_delimiter: ['\r\n', '\n', '\r'],
      relax_column_count: true,
      on_record(cells: string[], { bytes }) {
        if (cells.some((cell) => cell.trim())) rows.push({ line, cells })
        line += String(csv.subarray(offset, (offset = bytes))).match(/\r\n?|\n/g)?.length ?? 0
        return null
      },
    })
  } catch {
    isBroken = true
  }
  const [header, ...cases] = rows
  const names = header?.cells ?? []
  if (!names.some((name) => /^\s*text\s*$/i.test(name)))
    throw new Error(
      `line ${header?.line ?? 1} is neither JSON nor a CSV header with a column "text"`,
    )
  if (isBroken) throw new Error(`line ${line} is not CSV: a quote is out of place, or not closed`)
  const isListing = names.includes('roundTripId')
  return cases.map(({ line, cells }) => {
    if (cells.some((cell, at) => cell.trim() && !names[at]?.trim()))
      throw new Error(`line ${line} has a value in a column with no name`)
    const fields = names.map((name, at): [string, unknown] => {
      const cell = cells[at] ?? ''
      return [name, cell.trim() ? (isListing ? fromCell(cell) : cell) : undefined]
    })
    return { line, fields: fields.filter(([name]) => name.trim()) }
  })
}
