/** Finds the text of a file that a message holds as a part, in any provider's shape. */
import { isUtf8 } from 'node:buffer'
import { unescape as unescapePercent } from 'node:querystring'
import type { Json } from '../util/json.js'
import { unreadable } from '../verdict/fault.js'
import { readMedia } from './media.js'
import { type Place, placeAt } from './places.js'

const TEXT_TYPE =
  /^\s*(?:text\b|application\/(?:[\w.-]+\+)?(?:json|x-ndjson|xml|(?:x-)?yaml|javascript)\b)/i
const TEXT_NAME = /\.(?:txt|md|csv|tsv|jsonl?|xml|html?|ya?ml|log)$/i
const DATA_URL = /^(\s*data:([^,]*),)(.*)$/is
const BASE64 = /^[\w+/\s-]*={0,2}\s*$/
const DATA_KEYS = [
  'file',
  'source',
  'image_url',
  'text',
  'data',
  'base64',
  'file_data',
  'url',
  'file_url',
]

/**
 * `undefined` if the part is no text file. A file of any type but an image, a sound, a video or a PDF is one if its
 * bytes are UTF-8.
 * @throws TypeError for a text file that cannot be read.
 */
export function findTextFile(part: Json): Place | undefined {
  return findIn(part, undefined, readMedia(part).kind === 'file')
}

function findIn(part: Json, outerType: string | undefined, mayBeText: boolean): Place | undefined {
  const named = TEXT_NAME.test(String(part.filename)) || part.type === 'text-plain'
  const declared = part.mediaType ?? part.mimeType ?? part.mime_type ?? part.media_type
  const mediaType = String(declared ?? outerType ?? (named ? 'text/plain' : ''))
  for (const key of DATA_KEYS) {
    if (part[key] === undefined || part[key] === null) continue
    const isPlain = key === 'text' || (key === 'data' && part.type === 'text')
    if (isPlain && typeof part[key] === 'string') return placeAt(part, key)
    const found = findData(part, key, mediaType, mayBeText)
    if (found) return found
  }
  if (!TEXT_TYPE.test(mediaType)) return undefined
  throw unreadable('rails cannot read a text file by URL or ID: send its content')
}

function findData(
  part: Json,
  key: string,
  mediaType: string,
  mayBeText: boolean,
): Place | undefined {
  const isUrl = part[key] instanceof URL
  const value = isUrl ? part[key].href : part[key]
  if (typeof value !== 'string' && !(value instanceof Uint8Array || value instanceof ArrayBuffer))
    return findIn(Object(value), mediaType || undefined, mayBeText)
  const [, head = '', urlType = '', body = ''] =
    (typeof value === 'string' && DATA_URL.exec(value)) || []
  const type = TEXT_TYPE.test(urlType) ? urlType : mediaType
  const isText = TEXT_TYPE.test(type)
  if (!isText && !mayBeText && !/svg/i.test(urlType + mediaType)) return undefined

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
  function fromBytes(bytes: Uint8Array, encode: (text: string) => string | Uint8Array) {
    // UTF-16 without a byte order mark is valid UTF-8, with a NUL in every other byte.
    if (isUtf8(bytes) && !bytes.includes(0) && !/charset="?utf-7/i.test(type))
      return encoded(new TextDecoder().decode(bytes), encode)
    const isUtf16 = /^(?:fffe|feff)$/.test(Buffer.from(bytes.subarray(0, 2)).toString('hex'))
    if (isText || isUtf16) throw unreadable('rails cannot read a text file that is not UTF-8')
    return undefined
  }
  const asBase64 = (bytes: Uint8Array) =>
    fromBytes(bytes, (text) => head + Buffer.from(text).toString('base64'))
  if (typeof value !== 'string')
    return fromBytes(value instanceof Uint8Array ? value : new Uint8Array(value), (text) =>
      new TextEncoder().encode(text),
    )
  if (/;\s*base64$/i.test(urlType)) return asBase64(Buffer.from(body, 'base64'))
  if (head) return encoded(unescapePercent(body), (text) => head + encodeURIComponent(text))
  if (/^\s*[a-z][a-z\d]*:\/\/\S+$/i.test(value) || (!isText && /url$/.test(key))) return undefined
  // A bare string is base64 to most providers, and the text itself to some.
  const bytes = BASE64.test(value) ? Buffer.from(value, 'base64') : undefined
  return bytes && (isUtf8(bytes) || !isText) ? asBase64(bytes) : placeAt(part, key)
}
