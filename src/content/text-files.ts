/** Reads and rewrites a text file that a message holds as a part, in any provider's shape. */
import { isUtf8 } from 'node:buffer'
import { unescape as unescapePercent } from 'node:querystring'
import { unreadable } from '../verdict/fault.js'
import type { ContentPart } from './messages.js'
import type { MapText } from './prose.js'

const TEXT_TYPE =
  /^\s*(?:text\b|application\/(?:[\w.-]+\+)?(?:json|x-ndjson|xml|(?:x-)?yaml|javascript)\b)/i
const TEXT_NAME = /\.(?:txt|md|csv|tsv|jsonl?|xml|html?|ya?ml|log)$/i
const DATA_URL = /^(\s*data:([^,]*),)(.*)$/is
const BASE64 = /^[\w+/\s-]*={0,2}\s*$/

type Fields = ContentPart | Record<string, unknown>

/**
 * A copy of `part` in which `map` has replaced the file's text, or `undefined` if the part is no
 * text file.
 * @throws TypeError for a text file that cannot be read.
 */
export function mapTextFile<P extends Fields>(
  part: P,
  map: MapText,
  outerType?: string,
): P | undefined {
  const named = TEXT_NAME.test(String(part.filename)) || part.type === 'text-plain'
  const declared = part.mediaType ?? part.mimeType ?? part.mime_type ?? part.media_type
  const mediaType = String(declared ?? outerType ?? (named ? 'text/plain' : ''))
  for (const key of [
    'file',
    'source',
    'image_url',
    'text',
    'data',
    'file_data',
    'url',
    'file_url',
  ]) {
    const value = part[key] instanceof URL ? part[key].href : part[key]
    if (value === undefined || value === null) continue
    const isPlain = key === 'text' || (key === 'data' && part.type === 'text')
    const mapped =
      isPlain && typeof value === 'string' ? map(value) : mapData(value, mediaType, map)
    if (mapped === undefined) continue
    return { ...part, [key]: part[key] instanceof URL ? new URL(mapped as string) : mapped }
  }
  if (!TEXT_TYPE.test(mediaType)) return undefined
  throw unreadable('rails cannot read a text file by URL or ID: send its content')
}

function mapData(value: unknown, mediaType: string, map: MapText): unknown {
  if (typeof value !== 'string' && !(value instanceof Uint8Array || value instanceof ArrayBuffer))
    return mapTextFile(Object(value), map, mediaType || undefined)
  const [, head = '', urlType = '', body = ''] =
    (typeof value === 'string' && DATA_URL.exec(value)) || []
  const type = TEXT_TYPE.test(urlType) ? urlType : mediaType
  if (!TEXT_TYPE.test(type)) return undefined
  if (typeof value !== 'string') return new TextEncoder().encode(map(decode(value, type)))

  const asBase64 = (text: string) => Buffer.from(map(text)).toString('base64')
  if (/;\s*base64$/i.test(urlType))
    return head + asBase64(decode(Buffer.from(body, 'base64'), type))
  if (head) return head + encodeURIComponent(map(unescapePercent(body)))
  if (/^\s*https?:\/\/\S+$/i.test(value)) return undefined
  // A bare string is base64 to most providers, and the text itself to some.
  const bytes = BASE64.test(value) ? Buffer.from(value, 'base64') : undefined
  return bytes && isUtf8(bytes) ? asBase64(decode(bytes, type)) : map(value)
}

function decode(bytes: Uint8Array | ArrayBuffer, mediaType: string): string {
  const text = isUtf8(bytes) && new TextDecoder().decode(bytes)
  // UTF-16 without a byte order mark is valid UTF-8, with a NUL in every other byte.
  if (text !== false && !text.includes('\0') && !/charset="?utf-7/i.test(mediaType)) return text
  throw unreadable('rails cannot read a text file that is not UTF-8')
}
