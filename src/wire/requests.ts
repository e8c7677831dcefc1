/** What the protocols share in reading a request. */

import { definitionIn } from '../content/definitions.js'
import { MessageTexts } from '../content/message-texts.js'
import type { Message } from '../content/messages.js'
import { keys, type Place } from '../content/places.js'
import { type Prompt, toRole } from '../content/prompt.js'
import { isRecord, type Json, toList } from '../util/json.js'
import { unreadable } from '../verdict/fault.js'
import type { Around } from './protocol.js'

/** What the provider needs in order to reach a tool server for the application. */
const CREDENTIALS = new Set(['authorization', 'headers', 'server_url'])

const TERMS = keys(
  'stream stream_options tool_choice modalities audio service_tier reasoning_effort verbosity include reasoning truncation thinking encoding_format safetySettings serviceTier ttl expireTime taskType',
)

/** For the protocols that name the model, and ask for a stream, in the body. */
export function describeByBody({ searchParams }: URL, { model, stream }: Json) {
  return {
    model: typeof model === 'string' ? model : undefined,
    streams: Boolean(stream) || searchParams.get('stream') === 'true',
  }
}

/** A stored reply may have the tokens of the request that it answers. */
export function readStored(body: Json, prompt: Prompt, { url }: Around): void {
  readUpdate(body, prompt)
  prompt.continueFrom(/\/(?:responses|completions)\/([^/]+)/i.exec(url?.pathname ?? '')?.[1])
}

/** For a request that has only settings, such as new `metadata`. */
export function readUpdate(body: Json, prompt: Prompt): void {
  readSettings(body, new Set(), prompt)
}

/** Adds the content at `holder[key]` as a message, and with `known`, the holder's other fields too. */
export function addContent(
  prompt: Prompt,
  holder: Json,
  key: string,
  head: Message,
  known?: ReadonlySet<string>,
) {
  const texts = new MessageTexts(toRole(head.role)).addContent(holder, key)
  if (known) texts.addOthers(holder, known)
  prompt.add(texts, () => ({
    ...head,
    content: isRecord(holder[key]) ? [holder[key]] : holder[key],
  }))
}

/** Adds the tools' definitions, and each other field of `body` that is not `known`. */
export function readSettings(
  body: Json,
  known: ReadonlySet<string>,
  prompt: Prompt,
  credentials?: ReadonlySet<string>,
): void {
  prompt.addDefinitions(listTools(body, credentials))
  prompt.offerTools(() => body.tools ?? body.functions)
  for (const key in body)
    if (
      !known.has(key) &&
      !(key === 'tools' && Array.isArray(body.tools)) &&
      !isTerm(key, body[key])
    )
      prompt.addSettingAt(body, key)
}

/** Whether a setting is one of a protocol's own terms, such as `auto`, and holds nothing else. */
function isTerm(key: string, value: Json): boolean {
  return TERMS.has(key) && !/[ @]|\d{7}|[\w-]{40}/.test(JSON.stringify(value) ?? '')
}

/** The definitions that a request has, or an item of its conversation. */
export function listTools({ tools }: Json, credentials?: ReadonlySet<string>): Place[] {
  return toList(tools)
    .filter(isRecord)
    .flatMap((tool) => definitionIn(tool, tool.type === 'mcp' ? CREDENTIALS : credentials))
}

/** @throws TypeError, naming `path`, for anything but a list of objects. */
export function toRecords(value: Json, path: string): Json[] {
  if (Array.isArray(value) && value.every(isRecord)) return value
  throw unreadable(`${path}: expected an array of objects`)
}

export function assertContent(value: Json, path: string): void {
  if (typeof (value ?? '') !== 'string') toRecords(value, path)
}

/** Some servers read keys in any letter case, so `Messages` would reach the model and no rail. */
export function assertOneSpelling(holder: Json, ...names: string[]): void {
  for (const key in holder)
    if (!names.includes(key) && names.includes(key.toLowerCase()))
      throw unreadable(`rails cannot read "${key}": write it in lower case`)
}
