/** Finds what a person might read in a value whose shape railtrace does not know. */

/** Keys whose values are names, IDs, signatures or settings. */
const OPAQUE_KEY =
  /^(?:type|role|format|id|status|detail|phase|cache_control|providerOptions|sourceType)$|_id$|[a-z]I[dD]$|[sS]ignature|[eE]ncrypted|[rR]edacted/

/** A copy of `value` in which `map` has replaced each string that is not opaque. */
export function mapProse<T>(value: T, map: (text: string) => string): T {
  if (typeof value === 'string') return (value && map(value)) as T
  if (Array.isArray(value)) return value.map((item) => mapProse(item, map)) as T
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return value
  const isSealed = /encrypted|redacted/.test(String((value as { type?: unknown }).type))
  const entries = Object.entries(value).map(([key, item]) => [
    key,
    OPAQUE_KEY.test(key) || (isSealed && key === 'data') ? item : mapProse(item, map),
  ])
  return Object.fromEntries(entries)
}

/** Those strings, one to a line. */
export function readProse(value: unknown): string {
  const found: string[] = []
  mapProse(value, (text) => {
    found.push(text)
    return text
  })
  return found.join('\n')
}
