/** A span as plain data, whatever it was read from. */
export interface PlainSpan {
  /** The IDs are in lower-case hex. */
  readonly traceId: string
  readonly spanId: string
  readonly parentId: string | undefined
  readonly name: string
  readonly service?: string | undefined
  /** Milliseconds since the epoch. */
  readonly start: number
  readonly ms: number
  /** Empty for another library's span. A backend may have turned any value into a string. */
  readonly attributes: Readonly<Record<string, unknown>>
}

/** Through Zipkin, a list is its items with commas. */
export function readList(value: unknown): string[] {
  if (value === undefined) return []
  return Array.isArray(value) ? value.map(String) : String(value).split(',')
}
