/** Reads spans out of OTLP JSON, also as Jaeger 1 and 2 give it. */
import { ATTR, LABEL_PREFIX, SCOPE_NAME } from '../../telemetry/names.js'
import type { PlainSpan } from '../span.js'

// biome-ignore lint/suspicious/noExplicitAny: a schema would take longer than the parsing itself
type Json = any

export type OnSpan = (span: PlainSpan) => void

/** Each by itself, so that the one interned copy of a name becomes the key. */
const NAMES = new Map<unknown, string>(Object.values(ATTR).map((name) => [name, name]))
const NONE = Object.freeze({})
const MAX_DATE = 8.64e15

/**
 * Reports each span of one document.
 * @throws if it is no OTLP JSON with spans.
 */
export function readSpans(document: Json, onSpan: OnSpan): void {
  const { resourceSpans } = document.result ?? document
  if (!Array.isArray(resourceSpans)) throw new TypeError('no resourceSpans')
  for (const { resource, scopeSpans, instrumentationLibrarySpans } of resourceSpans) {
    const service = resource?.attributes?.find(({ key }: Json) => key === 'service.name')?.value
      ?.stringValue
    for (const { scope, instrumentationLibrary, spans } of scopeSpans ??
      instrumentationLibrarySpans ??
      []) {
      // Other libraries' spans may carry the IDs too. Zipkin loses the scope.
      const isOurs = ((scope ?? instrumentationLibrary)?.name || SCOPE_NAME) === SCOPE_NAME
      for (const span of spans ?? []) {
        const start = Number(span.startTimeUnixNano) / 1e6
        if (!(start >= 0 && start < MAX_DATE)) throw new TypeError('no start time')
        onSpan({
          traceId: toHex(span.traceId, 32),
          spanId: toHex(span.spanId, 16),
          parentId: span.parentSpanId ? toHex(span.parentSpanId, 16) : undefined,
          name: span.name,
          service,
          start,
          ms: Math.max(0, Number(span.endTimeUnixNano) / 1e6 - start) || 0,
          attributes: isOurs ? readAttributes(span.attributes ?? []) : NONE,
        })
      }
    }
  }
}

function readAttributes(list: Json[]): Record<string, unknown> {
  const attributes: Record<string, unknown> = {}
  for (const { key, value } of list) {
    const name = NAMES.get(key) ?? (key?.startsWith(LABEL_PREFIX) && key)
    if (name && value) attributes[name] = readValue(value)
  }
  return attributes
}

function readValue(value: Json): unknown {
  return (
    value.stringValue ??
    value.boolValue ??
    value.intValue ??
    value.doubleValue ??
    value.arrayValue?.values?.map(readValue)
  )
}

/** Jaeger 1 gives IDs in base64. */
function toHex(id: string, digits: number): string {
  return id.length === digits ? id.toLowerCase() : Buffer.from(id, 'base64').toString('hex')
}
