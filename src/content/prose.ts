/** Finds what a person might read in a value whose shape railtrace does not know. */
import { spreadRewrite } from './spread.js'

/** Keys whose values are names, IDs, signatures or settings. */
const OPAQUE_KEY =
  /^(?:type|role|format|id|status|detail|phase|cache_control|providerOptions|sourceType)$|_id$|[a-z]I[dD]$|[sS]ignature|[eE]ncrypted|[rR]edacted/

export type MapText = (text: string) => string

/** A copy of `value` in which `map` has replaced each string that is not opaque. `skip` names further such keys. */
export function mapProse<T>(value: T, map: MapText, skip?: RegExp): T {
  if (typeof value === 'string') return (value && map(value)) as T
  if (Array.isArray(value)) return value.map((item) => mapProse(item, map, skip)) as T
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return value
  const hasBytes = /encrypted|redacted|^base64$/.test(String((value as { type?: unknown }).type))
  const entries = Object.entries(value).map(([key, item]) => [
    key,
    OPAQUE_KEY.test(key) || skip?.test(key) || (hasBytes && key === 'data')
      ? item
      : mapProse(item, map, skip),
  ])
  return Object.fromEntries(entries)
}

/** The strings that `walk` hands to its argument. */
export function listTexts(walk: (map: MapText) => unknown): string[] {
  const found: string[] = []
  walk((text) => {
    found.push(text)
    return text
  })
  return found
}

/** What `walk` returns once those strings, one to a line, read as `text`. */
export function rewriteTexts<T>(walk: (map: MapText) => T, text: string): T {
  const rewrites = spreadRewrite(listTexts(walk), text, '\n').values()
  return walk(() => rewrites.next().value ?? '')
}

/** The prose in `value`, one string to a line. */
export function readProse(value: unknown, skip?: RegExp): string {
  return listTexts((map) => mapProse(value, map, skip)).join('\n')
}

/** Whether a field says nothing. Some providers send every field of their protocol, with empty strings in it. */
export function isBlank(value: unknown): boolean {
  return typeof value === 'object' && value !== null ? Object.values(value).every(isBlank) : !value
}
