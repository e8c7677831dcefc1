/** Google's APIs take each field in camel case or in snake case, and one item in place of a list. */
import { keys, renamed } from '../../../content/places.js'
import type { Arguments } from '../../../content/tool-calls.js'
import { isRecord, type Json } from '../../../util/json.js'
import { unreadable } from '../../../verdict/fault.js'

export const ARGS: Arguments = { key: 'args', isJson: true }
export const CALL = keys('id name args')
export const FILE = spellings('data mimeType fileUri')
/** What a part has beside its content. A signature is never read, and never edited. */
export const PART = spellings(
  'thought thoughtSignature mediaResolution mediaProcessing videoMetadata',
)

function toSnake(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)
}

export function toCamel(key: string): string {
  return key.includes('_') ? key.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase()) : key
}

export function spellings(list: string): ReadonlySet<string> {
  return keys(`${list} ${toSnake(list)}`)
}

export function fieldIn(holder: Json, name: string): Json {
  return holder?.[name] ?? holder?.[toSnake(name)]
}

/**
 * The objects under `name`, in either spelling.
 * @throws TypeError for anything else.
 */
export function listIn(holder: Json, name: string): Json[] {
  const items = [...new Set([name, toSnake(name)])].flatMap((key) => holder[key] ?? [])
  if (items.every(isRecord)) return items
  throw unreadable(`${name}: expected an array of objects`)
}

/** `inlineData` or `fileData`, with the names that a file has in other formats. */
export function asFile(blob: Json): Json {
  const spelt = (name: string) => (name in blob ? name : toSnake(name))
  return renamed(blob, { data: 'data', mimeType: spelt('mimeType'), url: spelt('fileUri') })
}
