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
