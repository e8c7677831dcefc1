/** From a request's bytes to its JSON, within the server's limits. */
import type { Json } from '../util/json.js'
import { HttpError } from './errors.js'
import type { ServedRequest } from './served-request.js'

const MAX_BYTES = 20 * 1024 * 1024
const MAX_DEPTH = 64
const MAX_VALUES = 250_000

const JSON_TYPE = /^application\/json\s*(?:;\s*(?:charset="?utf-?8"?)?\s*)?$/i
const utf8 = new TextDecoder('utf-8', { fatal: true })

export async function readBody(served: ServedRequest): Promise<{ text: string; json: Json }> {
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
    const text = utf8.decode(await readBytes(served))
    assertModest(text)
    return { text, json: JSON.parse(text) }
  } catch (error) {
    if (error instanceof HttpError) throw error
    throw new HttpError(400, 'invalid_json', 'The body is not valid JSON in UTF-8.')
  }
}

async function readBytes({ request, memory }: ServedRequest): Promise<ArrayBuffer | Buffer> {
  let size = 0
  function count(bytes: number): void {
    size += bytes
    if (size > MAX_BYTES) throw new HttpError(413, 'too_large', 'The body is larger than 20 MiB.')
    memory.add(bytes)
  }
  // Reading the body as a web stream takes longer than all the rails, so a declared length is trusted.
  const declared = Number(request.headers.get('content-length'))
  if (declared > 0) {
    count(declared)
    return request.arrayBuffer()
  }
  const chunks: Uint8Array[] = []
  for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
    count(chunk.length)
    chunks.push(chunk)
  }
  return Buffer.concat(chunks)
}

/** Before parsing, which would spend seconds and gigabytes on 20 MiB of brackets. */
function assertModest(json: string): void {
  let depth = 0
  let values = 0
  let inString = false
  for (let at = 0; at < json.length; at++) {
    const char = json[at]
    if (char === '"') inString = !inString
    else if (inString) at += char === '\\' ? 1 : 0
    else if (char === ']' || char === '}') depth--
    else if ((char === '[' || char === '{') && ++depth > MAX_DEPTH) {
      throw new HttpError(422, 'too_deep', `The body is nested deeper than ${MAX_DEPTH} levels.`)
    } else if (char === ',' && ++values > MAX_VALUES) {
      throw new HttpError(413, 'too_large', `The body holds more than ${MAX_VALUES} values.`)
    }
  }
}
