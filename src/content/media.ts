/** What a part holds that is no text file, in any provider's shape. */
import { isRecord, type Json } from '../util/json.js'

/** The kinds of content that pass unread. `file` is any other, and `text` is what the application chose to let through. */
export type Unread = 'image' | 'audio' | 'video' | 'pdf' | 'file' | 'text'

/** A PDF whose content is in the request. */
export interface Pdf {
  /** Its bytes, or those in base64. */
  readonly data: string | Uint8Array
  /** Puts a text in its place. */
  replace(text: string): void
}

const HOLDERS = [
  'file',
  'source',
  'image_url',
  'inlineData',
  'inline_data',
  'fileData',
  'file_data',
  'data',
  'base64',
  'url',
  'file_url',
]
const DATA_URL = /^\s*data:([^,;]{0,100})[^,]{0,200},/i
/** `%PDF-`, which a PDF begins with whatever type it was given. */
const MAGIC = 'JVBERi'

/** The kind of a part, and its content if it is a PDF that came with that. */
export function readMedia(part: Json): { kind: Unread; data?: Pdf['data'] } {
  const names: unknown[] = []
  let data: Pdf['data'] | undefined
  function look(value: Json): void {
    if (value instanceof URL) look(value.href)
    else if (value instanceof ArrayBuffer) data = new Uint8Array(value)
    else if (value instanceof Uint8Array) data = value
    else if (isRecord(value)) {
      names.push(value.mediaType, value.mimeType, value.mime_type, value.media_type, value.filename)
      for (const key of HOLDERS) look(value[key])
    } else if (typeof value === 'string') {
      const [head = '', type] = DATA_URL.exec(value) ?? []
      const isAddress = /^\s*[a-z][a-z\d]*:\/\//i.test(value)
      names.push(isAddress ? value.split('?', 1)[0] : type)
      if (!isAddress) data = value.slice(head.length)
    }
  }
  look(part)
  const named = [...names, part.type].join('\n')
  const start =
    typeof data === 'string' ? data : Buffer.from(data?.subarray(0, 6) ?? []).toString('base64')
  if (start.startsWith(MAGIC) || /[/.]pdf\b/i.test(named))
    return data ? { kind: 'pdf', data } : { kind: 'pdf' }
  const kind = /(?:^|[_-])(image|audio|video|screenshot)(?![a-z.])/im
    .exec(named)?.[1]
    ?.toLowerCase()
  return { kind: kind === 'screenshot' ? 'image' : ((kind as Unread | undefined) ?? 'file') }
}

/** The part that stands for a PDF as text. */
export function toTextPart(part: Json, text: string): Json {
  // Anthropic's citations count the documents, so it stays one.
  if (part.type === 'document' && isRecord(part.source))
    return Object.assign(part, { source: { type: 'text', media_type: 'text/plain', data: text } })
  const { type, cache_control } = part
  return {
    type: type === 'input_file' ? 'input_text' : 'text',
    text,
    ...(cache_control && { cache_control }),
  }
}
