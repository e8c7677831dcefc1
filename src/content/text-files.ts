/** Finds the text of a file that a message holds as a part, in any provider's shape. */
import { isUtf8 } from 'node:buffer'
import { unescape as unescapePercent } from 'node:querystring'
import type { Json } from '../util/json.js'
import { unreadable } from '../verdict/fault.js'
import { type Place, placeAt } from './places.js'

const TEXT_TYPE =
  /^\s*(?:text\b|application\/(?:[\w.-]+\+)?(?:json|x-ndjson|xml|(?:x-)?yaml|javascript)\b)/i
const TEXT_NAME = /\.(?:txt|md|csv|tsv|jsonl?|xml|html?|ya?ml|log)$/i
const DATA_URL = /^(\s*data:([^,]*),)(.*)$/is
const BASE64 = /^[\w+/\s-]*={0,2}\s*$/
const DATA_KEYS = ['file', 'source', 'image_url', 'text', 'data', 'file_data', 'url', 'file_url']

/**
 * `undefined` if the part is no text file.
 * @throws TypeError for a text file that cannot be read.
 */
export function findTextFile(part: Json, outerType?: string): Place | undefined {
  const named = TEXT_NAME.test(String(part.filename)) || part.type === 'text-plain'
  const declared = part.mediaType ?? part.mimeType ?? part.mime_type ?? part.media_type
  const mediaType = String(declared ?? outerType ?? (named ? 'text/plain' : ''))
  for (const key of DATA_KEYS) {
    if (part[key] === undefined || part[key] === null) continue
    const isPlain = key === 'text' || (key === 'data' && part.type === 'text')
    if (isPlain && typeof part[key] === 'string') return placeAt(part, key)
    const found = findData(part, key, mediaType)
    if (found) return found
  }
  if (!TEXT_TYPE.test(mediaType)) return undefined
  throw unreadable('rails cannot read a text file by URL or ID: send its content')
}

function findData(part: Json, key: string, mediaType: string): Place | undefined {
  const isUrl = part[key] instanceof URL
  const value = isUrl ? part[key].href : part[key]
  if (typeof value !== 'string' && !(value instanceof Uint8Array || value instanceof ArrayBuffer))
    return findTextFile(Object(value), mediaType || undefined)
  const [, head = '', urlType = '', body = ''] =
    (typeof value === 'string' && DATA_URL.exec(value)) || []
  const type = TEXT_TYPE.test(urlType) ? urlType : mediaType
  if (!TEXT_TYPE.test(type)) return undefined

  function encoded(text: string, encode: (text: string) => string | Uint8Array): Place {
    const place = {
      text,
      set(rewrite: string) {
        place.text = rewrite
        part[key] = isUrl ? new URL(encode(rewrite) as string) : encode(rewrite)
      },
    }
    return place
  }
  const asBase64 = (bytes: Uint8Array) =>
    encoded(decode(bytes, type), (text) => head + Buffer.from(text).toString('base64'))
  if (typeof value !== 'string')
    return encoded(decode(value, type), (text) => new TextEncoder().encode(text))
  if (/;\s*base64$/i.test(urlType)) return asBase64(Buffer.from(body, 'base64'))
  if (head) return encoded(unescapePercent(body), (text) => head + encodeURIComponent(text))
  if (/^\s*[a-z][a-z\d]*:\/\/\S+$/i.test(value)) return undefined
  // A bare string is base64 to most providers, and the text itself to some.
  const bytes = BASE64.test(value) ? Buffer.from(value, 'base64') : undefined
  return bytes && isUtf8(bytes) ? asBase64(bytes) : placeAt(part, key)
}

function decode(bytes: Uint8Array | ArrayBuffer, mediaType: string): string {
  const text = isUtf8(bytes) && new TextDecoder().decode(bytes)
  // UTF-16 without a byte order mark is valid UTF-8, with a NUL in every other byte.
  if (text !== false && !text.includes('\0') && !/charset="?utf-7/i.test(mediaType)) return text
  throw unreadable('rails cannot read a text file that is not UTF-8')
}
