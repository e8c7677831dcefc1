/** Gathers the places of one message's texts, whichever format its parts have. */
import { isRecord, type Json } from '../util/json.js'
import { unreadable } from '../verdict/fault.js'
import { type Pdf, readMedia, toTextPart, type Unread } from './media.js'
import { hasText, type Key, keys, LivePlace, type Place, placeAt, restOf } from './places.js'
import { listOtherProse, listProse, readProse } from './prose.js'
import { isHosted, listSignatures, nameCompaction } from './provider-words.js'
import { findTextFile } from './text-files.js'
import type { CallPlace } from './tool-calls.js'

/** Whose text it is. A tool's definition, and a request's other settings, are the system's. */
export type Role = 'user' | 'system' | 'assistant' | 'tool'

const MEDIA =
  /^(?:(?:input[_-]|output[_-]|reasoning-)?(?:image|audio|video|file)(?:[_-](?:url|data|file|id|reference)){0,2}|document|media|text-plain|computer_screenshot|container_upload)$/i
/** In a media part: its bytes, its address and its settings. */
const PAYLOAD = keys(
  'type data base64 file_data url file_url image_url image text id file_id fileId detail format mediaType mimeType mime_type media_type source_type cache_control providerOptions providerReference',
)
const MARKERS = keys('type cache_control providerOptions')
const TEXT = keys('text')
/**
 * Tool blocks inside a chat message would reach the rails of that message and not the tool rails, so they are
 * refused.
 */
const TOOL_BLOCK = /^\s*(?:tool[_-](?:use|call|result)|function_call(?:_output)?)\s*$/i

export function isReasoning(name: unknown): boolean {
  return /reasoning|thinking/.test(name as string)
}

export class MessageTexts {
  readonly role: Role
  /** What the message says. */
  readonly said: Place[] = []
  /** What the model reads beside that: names, titles, replayed reasoning, and fields that railtrace does not know. */
  readonly beside: Place[] = []
  readonly calls: CallPlace[] = []
  /**
   * Signed reasoning and the work of the provider's own tools. No rail may edit them, and they were checked as output.
   */
  readonly providerWords: Json[] = []
  /** The IDs of provider-held turns that a part of this message refers to. */
  readonly heldTurns: string[] = []
  /** Its PDFs, whose text is not known yet, and the kinds of what no rail can read. */
  readonly pdfs: Pdf[] = []
  readonly unread: Unread[] = []
  /** Set if it is a reply in which the provider ran a tool of its own. */
  hasRunTool = false
  /** Set if it has a text that rails cannot read. */
  problem: TypeError | undefined
  /** Set if it has a text in a place where the rails for it would not look. */
  misplaced: TypeError | undefined

  /** The parts of a reply that may have a signature. */
  readonly #holders: Json[] = []

  constructor(role: Role) {
    this.role = role
  }

  /** Adds a string, a list of parts, or a structured value. A rewrite of a content with no text adds a part. */
  addContent(holder: Json, key: Key): this {
    const { length } = this.said
    this.#addValue(holder, key)
    if (this.said.length > length || this.role === 'assistant') return this
    const parts = holder[key]
    const added = {
      text: '',
      set(text: string) {
        added.text = text
        const type = /^input_/.test(parts?.[0]?.type) ? 'input_text' : 'text'
        holder[key] = Array.isArray(parts) ? [{ type, text }, ...parts] : text
      },
    }
    this.said.push(added)
    return this
  }

  #addValue(holder: Json, key: Key): void {
    const value = holder[key]
    if (Array.isArray(value) && value.every((part) => typeof part?.type === 'string' || part?.text))
      for (const part of value) this.addPart(value, part)
    else if (isRecord(value) && MEDIA.test(value.type))
      this.addFile(value, (part) => (holder[key] = part))
    else if (hasText(value)) this.said.push(placeAt(holder, key))
  }

  addPart(parts: Json[], part: Json): void {
    const isOwn = this.role === 'assistant'
    if (isOwn && isHosted(part)) this.addHosted(part)
    else if (MEDIA.test(part.type))
      this.addFile(part, (other) => parts.splice(parts.indexOf(part), 1, (part = other)))
    else if (
      isOwn &&
      (isReasoning(part.type) || part.type === 'compaction' || nameCompaction(part))
    )
      this.addReasoning(part)
    // By the field, not by `type`: providers also read `input_text` and the like as text.
    else if (typeof part.text === 'string') {
      this.said.push(textPart(parts, part))
      this.addOthers(part, TEXT)
    } else if (isOwn && typeof part.refusal === 'string') this.said.push(placeAt(part, 'refusal'))
    else if (isOwn) this.addOthers(part)
    else if (part.type === 'tool_reference') this.addOthers(part)
    else if (part.type === 'search_result') {
      this.said.push(...listProse(part, 'source'), ...listProse(part, 'title'))
      this.#addValue(part, 'content')
    } else this.said.push(...restOf(part, MARKERS))
    if (!isOwn && TOOL_BLOCK.test(part.type)) {
      this.misplaced ??= unreadable(
        `rails cannot read a content block of type ${part.type.trim()}: use tool_calls, and messages with the role tool`,
      )
    }
  }

  /** Adds replayed reasoning or a compaction. The provider refuses a signed one that was edited or left out. */
  addReasoning(part: Json): void {
    if (listSignatures(part).length > 0) this.providerWords.push(part)
    else this.beside.push(...listOtherProse(part))
    const name = nameCompaction(part)
    if (name) this.heldTurns.push(name)
  }

  /** Adds a call of one of the provider's own tools, or its result. */
  addHosted(part: Json): void {
    this.hasRunTool = true
    this.providerWords.push(part)
  }

  /** Notes a part of a reply that rails may edit, and that may have a signature all the same. */
  noteSigned(holder: Json): void {
    this.#holders.push(holder)
  }

  readProviderWords(): string {
    return this.providerWords.length > 0 ? readProse(this.providerWords) : ''
  }

  readSignatures(): string {
    return listSignatures([this.providerWords, this.#holders]).join('\n')
  }

  /** Adds the fields of `holder` that the adapter does not know. */
  addOthers(holder: Json, known?: ReadonlySet<string>): this {
    const isOwn = this.role === 'assistant'
    if (isOwn) this.noteSigned(holder)
    for (const key in holder) {
      if (known?.has(key) || MARKERS.has(key)) continue
      if (isOwn && isReasoning(key) && typeof holder[key] === 'object')
        for (const part of [holder[key]].flat().filter(isRecord)) this.addReasoning(part)
      else listProse(holder, key, !isOwn && typeof holder[key] === 'object', this.beside)
    }
    return this
  }

  /** `swap` puts a text part in the place of a PDF. */
  addFile(part: Json, swap: (other: Json) => void): void {
    try {
      const file = findTextFile(part)
      const { kind, data } = file || part.source?.type === 'content' ? {} : readMedia(part)
      if (file) this.said.push(file)
      else if (data) this.pdfs.push({ data, replace: (text) => swap(toTextPart(part, text)) })
      else if (kind) this.unread.push(kind)
    } catch (error) {
      this.problem ??= error as TypeError
    }
    this.#addLabels(part)
  }

  #addLabels(holder: Json): void {
    // The AI SDK has a document's title and context among the provider's options.
    for (const own of Object.values<Json>(holder.providerOptions ?? {}))
      for (const key of isRecord(own) ? ['title', 'context'] : [])
        listProse(own, key, true, this.beside)
    for (const key in holder) {
      const isInner = isRecord(holder[key]) && /^(?:file|source|data|\w+_(?:url|audio))$/.test(key)
      if (key === 'content') this.#addValue(holder, key)
      else if (isInner && !ArrayBuffer.isView(holder[key])) this.#addLabels(holder[key])
      else if (!PAYLOAD.has(key)) listProse(holder, key, true, this.beside)
    }
  }
}

/**
 * Providers refuse an empty text part. So a part that a rail empties is removed, and its cache marker moves to the
 * part before it.
 */
function textPart(parts: Json[], part: Json): Place {
  function write(text: string) {
    part.text = text
    const at = text ? -1 : parts.indexOf(part)
    if (at === -1 || !parts.some((other) => other.text)) return
    parts.splice(at, 1)
    if (part.cache_control && at > 0) parts[at - 1].cache_control ??= part.cache_control
  }
  return new LivePlace(() => part.text, write)
}
