/** Reads a file, or standard input. */
import { createReadStream } from 'node:fs'
import { pipeline } from 'node:stream'
import { createGunzip } from 'node:zlib'
import { readLines } from './lines.js'
import type { OnSpan } from './otlp-json.js'

/** How much of a file has to show that it holds traces, and the most that is read of one that does not. */
const HEAD_BYTES = 2 ** 20
const MAX_OTHER_MIB = 256

/** For a command that also reads what is not traces. */
export interface OtherReaders {
  onFile(file: string, bytes: Buffer): void
  /** For a line among traces. Returns whether it could use it. */
  onLine(file: string, text: string, line: number): boolean
}

/** UTF-16 has a NUL in each ASCII character. A file that a crash has left may begin with a run of them. */
const UTF_16 = /^(?:\xff\xfe|\xfe\xff|[^\0]\0[^\0]\0|\0[^\0]\0[^\0])/

/** Returns a warning for each part that could not be read. */
export async function readFile(
  file: string,
  onSpan: OnSpan,
  others?: OtherReaders,
): Promise<string[]> {
  const label = describeFile(file)
  const warnings: string[] = []
  const rest = open(file, () =>
    warnings.push(`${file} is cut short, so its last spans are missing`),
  )
  const head = await take(rest, HEAD_BYTES)
  const start = head.toString('latin1')
  if (UTF_16.test(start)) throw new Error(`${label} is UTF-16, not UTF-8: save it as UTF-8`)
  if (others && !/(?<!")"resource(?:Spans|Metrics|Logs)"\s*:/.test(start)) {
    const bytes = Buffer.concat([head, await take(rest, MAX_OTHER_MIB * 2 ** 20)])
    if (bytes.length > MAX_OTHER_MIB * 2 ** 20)
      throw new Error(`${label} has more than ${MAX_OTHER_MIB} MiB`)
    if (warnings.length > 0) throw new Error(`${label} is cut short`)
    others.onFile(label, bytes)
    return []
  }
  async function* all() {
    yield head
    yield* rest
  }
  const onLine = others && ((text: string, line: number) => others.onLine(label, text, line))
  const skipped = await readLines(all(), label, onSpan, onLine)
  return [...warnings, ...skipped]
}

export function describeFile(file: string): string {
  return file === '-' ? 'standard input' : file
}

async function* open(file: string, onCut: () => void): AsyncGenerator<Buffer> {
  const bytes = file === '-' ? process.stdin : createReadStream(file, { highWaterMark: 2 ** 20 })
  try {
    yield* /\.gz$/i.test(file)
      ? pipeline(bytes, createGunzip({ chunkSize: 2 ** 16 }), () => {})
      : bytes
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException
    if (code === 'Z_BUF_ERROR') return onCut()
    const cause = code === 'ENOENT' ? 'it does not exist' : message
    throw new Error(`cannot read ${describeFile(file)}: ${cause}`)
  }
}

/** At least so many bytes, unless the chunks end first. */
async function take(chunks: AsyncIterator<Buffer>, size: number): Promise<Buffer> {
  const taken: Buffer[] = []
  for (let left = size; left > 0; ) {
    const { done, value } = await chunks.next()
    if (done) break
    taken.push(value)
    left -= value.length
  }
  return Buffer.concat(taken)
}
