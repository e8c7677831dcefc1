/** Reads a stream of OTLP JSON: a document on each line, indented documents, or an array of either. */
import { type OnSpan, readSpans } from './otlp-json.js'

const MAX_MIB = 64
const MAX_BYTES = MAX_MIB * 2 ** 20
/** The first line of an indented document. */
const OPENING = /^\{\s*(?:"(?:resourceSpans|result)"\s*:\s*[[{][\s{]*)?$/

/** Gets a line that is not OTLP JSON. Returns whether it could use it. */
export type OnOther = (text: string, line: number) => boolean

/**
 * Returns a warning for what could not be read.
 * @throws if nothing in it is OTLP JSON, or a line is too long.
 */
export async function readLines(
  bytes: AsyncIterable<Buffer>,
  label: string,
  onSpan: OnSpan,
  onOther?: OnOther,
): Promise<string[]> {
  let [number, good, bad, firstBad] = [0, 0, 0, 0]
  let endsCut = false
  let indented: { lines: string[]; length: number; indent: number; number: number } | undefined

  function readDocument(text: string, at: number): void {
    endsCut = false
    // In an array, a comma follows.
    if (/^[[{]/.test(text) && tryRead(text.endsWith(',') ? text.slice(0, -1) : text, onSpan)) good++
    else if (onOther?.(text, at)) good++
    else {
      if (bad++ === 0) firstBad = at
      endsCut = '{"resourceSpans"'.startsWith(text.slice(0, 40).replace(/\s/g, '').slice(0, 16))
    }
  }

  function closeIndented(): void {
    if (indented) readDocument(indented.lines.join(''), indented.number)
    indented = undefined
  }

  for await (const lines of splitLines(bytes, label)) {
    for (const line of lines) {
      number++
      // This also takes off a byte order mark, and the CR of a CRLF.
      const text = line.trim()
      if (!text) continue
      const indent = line.search(/[^ \t]/)
      // A write that was cut has left a document open, and this is the next one.
      if (indented && indent <= indented.indent && text.startsWith('{')) closeIndented()
      if (!indented && OPENING.test(text)) indented = { lines: [], length: 0, indent, number }
      if (!indented) {
        if (text !== '[' && text !== ']') readDocument(text, number)
        continue
      }
      indented.lines.push(text)
      indented.length += text.length
      if (indented.length > MAX_BYTES)
        throw new Error(`${label} has a document of more than ${MAX_MIB} MiB`)
      if (indent <= indented.indent && /^\},?$/.test(text)) closeIndented()
    }
  }
  closeIndented()

  const skipped = bad - Number(endsCut)
  if (good === 0 && skipped > 0)
    throw new Error(`${label} is not OTLP JSON: expected {"resourceSpans":…} on each line`)
  return [
    good + bad === 0 && `${label} is empty`,
    skipped > 0 &&
      `${label}: skipped ${skipped === 1 ? `line ${firstBad}, which is` : `${skipped} lines, from line ${firstBad}, that are`} not OTLP JSON`,
    endsCut && `${label}: the last line is cut short, so its spans are missing`,
  ].filter((warning) => typeof warning === 'string')
}

function tryRead(text: string, onSpan: OnSpan): boolean {
  try {
    for (const document of [JSON.parse(text)].flat()) {
      // The Collector's file exporter may put metrics and logs in the same file.
      const isOther = Object.keys(document).every((key) => /^resource(?:Metrics|Logs)$/.test(key))
      if (!isOther || document.constructor !== Object) readSpans(document, onSpan)
    }
    return true
  } catch {
    return false
  }
}

/** Not `readline`, which gathers a line of any length. */
async function* splitLines(bytes: AsyncIterable<Buffer>, label: string): AsyncGenerator<string[]> {
  let pending: Buffer[] = []
  let size = 0
  for await (const chunk of bytes) {
    const lines: string[] = []
    let from = 0
    for (let end = chunk.indexOf(10); end !== -1; end = chunk.indexOf(10, from)) {
      lines.push(
        size > 0
          ? Buffer.concat([...pending, chunk.subarray(from, end)]).toString()
          : chunk.toString('utf8', from, end),
      )
      ;[pending, size, from] = [[], 0, end + 1]
    }
    pending.push(chunk.subarray(from))
    size += chunk.length - from
    if (size > MAX_BYTES) throw new Error(`${label} has a line of more than ${MAX_MIB} MiB`)
    yield lines
  }
  yield [Buffer.concat(pending).toString()]
}
