// biome-ignore lint/suspicious/noExplicitAny: someone else's JSON, which is read with care
export type Json = any

export function toList(value: Json): Json[] {
  return Array.isArray(value) ? value : []
}

export function isRecord(value: unknown): value is Record<string, Json> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/** `undefined` if `text` is no JSON. */
export function parseJson(text: string): Json {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

/** A copy of the lists and objects in `value`, as JSON would have them. Bytes, URLs and dates are shared. */
export function copyJson<T>(value: T): T {
  if (Array.isArray(value)) return value.map(copyJson) as T
  if (Object.prototype.toString.call(value) !== '[object Object]' || 'toJSON' in Object(value))
    return value
  const copy: Json = { ...value }
  for (const key in copy) if (typeof copy[key] === 'object') copy[key] = copyJson(copy[key])
  return copy
}
