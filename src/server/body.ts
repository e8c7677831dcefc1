/** From a request's bytes to its JSON, within the server's limits. */

import { parseExact } from '../content/exact-json.js'
import type { Json } from '../util/json.js'
import { BYTES_PER_VALUE, measureJson } from '../wire/limits.js'
import { SMALL } from './budget.js'
import { HttpError } from './errors.js'
import type { ServedRequest } from './served-request.js'

const MAX_BYTES = 20 * 1024 * 1024
const MAX_DEPTH = 64
const MAX_VALUES = 250_000
/** An upload is ended if neither its end nor another 64 KiB has come in this time. */
const STALL_MS = 10_000

const JSON_TYPE = /^application\/json\s*(?:;\s*(?:charset="?utf-?8"?)?\s*)?$/i
const utf8 = new TextDecoder('utf-8', { fatal: true })

/** The bytes are outside the heap, where their text would take as much as twice their size. */
interface Body {
  readonly bytes: Uint8Array
  readonly json: Json
  /** The same, but with its long numbers kept for a provider. */
  readonly exact: Json
}

export async function readBody(served: ServedRequest): Promise<Body> {
  const { headers } = served.request
  const encoding = headers.get('content-encoding')?.toLowerCase() ?? 'identity'
  if (!JSON_TYPE.test(headers.get('content-type') ?? '') || encoding !== 'identity') {
    throw new HttpError(
      415,
      'unsupported_media_type',
      'Send uncompressed application/json in UTF-8.',
    )
  }
  try {
    const sent = await readBytes(served)
    // A provider may refuse a byte order mark.
    const bytes = sent[0] === 0xef && sent[1] === 0xbb && sent[2] === 0xbf ? sent.subarray(3) : sent
    const text = utf8.decode(bytes)
    served.memory.add(BYTES_PER_VALUE * countValues(text))
    const json = JSON.parse(text)
    return { bytes, json, exact: parseExact(text, json) }
  } catch (error) {
    if (error instanceof HttpError) throw error
    throw new HttpError(400, 'invalid_json', 'The body is not valid JSON in UTF-8.')
  }
}

/** Bytes count against the budget as they arrive, so an upload holds none that it only declared. */
async function readBytes({ request, memory }: ServedRequest): Promise<Uint8Array> {
  const declared = Number(request.headers.get('content-length'))
  assertSize(declared)
  memory.assertRoom(declared || 0)
  let onStall: ((error: HttpError) => void) | undefined
  const timer = setTimeout(() => onStall?.(tooSlow()), STALL_MS)
  const unlessStalled = <T>(reading: Promise<T>) =>
    new Promise<T>((resolve, reject) => reading.then(resolve, (onStall = reject)))
  let reader: ReadableStreamDefaultReader<Uint8Array> | undefined
  try {
    // Reading a web stream takes longer than all the rails, so a small body is taken whole.
    if (declared > 0 && declared <= SMALL) {
      const bytes = await unlessStalled(request.arrayBuffer())
      assertSize(bytes.byteLength)
      memory.add(bytes.byteLength)
      return new Uint8Array(bytes)
    }
    const chunks: Uint8Array[] = []
    reader = request.body?.getReader()
    for (let [size, due] = [0, SMALL]; reader; ) {
      const { done, value } = await unlessStalled(reader.read())
      if (done) break
      assertSize((size += value.length))
      memory.add(value.length)
      chunks.push(value)
      if (size < due) continue
      due = size + SMALL
      timer.refresh()
    }
    return Buffer.concat(chunks)
  } catch (error) {
    if (reader && (error as HttpError).status !== 408) discardRest(reader).catch(() => {})
    throw error
  } finally {
    clearTimeout(timer)
  }
}

/** Many clients read no answer until they have sent all of their body. */
async function discardRest(reader: ReadableStreamDefaultReader<Uint8Array>): Promise<void> {
  for (let left = MAX_BYTES; left > 0; ) left -= (await reader.read()).value?.length ?? left
}

function assertSize(bytes: number): void {
  if (bytes > MAX_BYTES) throw new HttpError(413, 'too_large', 'The body is larger than 20 MiB.')
}

function tooSlow(): HttpError {
  const message = `Neither the body's end nor another 64 KiB came in ${STALL_MS / 1000} seconds.`
  return new HttpError(408, 'request_timeout', message, { connection: 'close' })
}

function countValues(json: string): number {
  const { values, depth } = measureJson(json)
  if (depth > MAX_DEPTH)
    throw new HttpError(422, 'too_deep', `The body is nested deeper than ${MAX_DEPTH} levels.`)
  if (values > MAX_VALUES)
    throw new HttpError(413, 'too_large', `The body holds more than ${MAX_VALUES} values.`)
  return values
}
