/** Spans as OTLP JSON lines. Each is written as it ends, so a crash loses none. */
import { appendFileSync, closeSync, openSync, readSync, statSync } from 'node:fs'
import { resolve } from 'node:path'
import { TraceFlags } from '@opentelemetry/api'
import type { ReadableSpan, SpanProcessor } from '@opentelemetry/sdk-trace'
import { sdk } from '#sdk'
import { SCOPE_NAME } from '../../telemetry/names.js'
import { spanTap } from '../../telemetry/span.js'
import { info, messageOf, printBeside, warnOnce } from '../../util/terminal.js'
import { findFlaw } from './flaws.js'

export function createStdoutProcessor(): SpanProcessor {
  return toProcessor((span) => {
    try {
      printBeside('stdout', toLine(span))
    } catch (error) {
      warnOnce(`spans are missing from standard output: ${messageOf(error)}`)
    }
  })
}

/**
 * Appends railtrace's spans to `RAILTRACE_TRACES_FILE`, in whatever SDK they end. Returns a processor
 * that adds those of other libraries.
 */
export function startTracesFile(): SpanProcessor | undefined {
  const given = process.env.RAILTRACE_TRACES_FILE?.trim()
  if (!given) return undefined
  const path = resolve(given)
  // An earlier process, or a full disk, may have left half a line.
  let lineEnd = endsMidLine(path) ? '\n' : ''
  function append(span: ReadableSpan): void {
    try {
      // One write for each line, so the lines of several processes do not mix.
      appendFileSync(path, `${lineEnd}${toLine(span)}\n`, { mode: 0o600 })
      lineEnd = ''
    } catch (error) {
      lineEnd = '\n'
      warnOnce(`spans are missing from RAILTRACE_TRACES_FILE: ${messageOf(error)}`)
    }
  }
  info(`spans also go to ${path}`)
  const { onEnd } = toProcessor(append)
  spanTap().onEnd = (span) => onEnd(span as unknown as ReadableSpan)
  return toProcessor((span) => span.instrumentationScope.name !== SCOPE_NAME && append(span))
}

function endsMidLine(path: string): boolean {
  try {
    const { size } = statSync(path)
    if (size === 0) return false
    const [file, last] = [openSync(path, 'r'), Buffer.alloc(1)]
    readSync(file, last, 0, 1, size - 1)
    closeSync(file)
    return last.toString() !== '\n'
  } catch {
    return false
  }
}

function toProcessor(write: (span: ReadableSpan) => unknown): SpanProcessor {
  return {
    onStart() {},
    onEnd: (span) =>
      void (span.spanContext().traceFlags & TraceFlags.SAMPLED && span.resource && write(span)),
    async forceFlush() {},
    async shutdown() {},
  }
}

/** SDK 1 has other names for a span's scope and parent. */
type AnySpan = ReadableSpan & { instrumentationLibrary?: object; parentSpanId?: string }

function toLine(span: AnySpan): string {
  const flaw = findFlaw(span)
  if (flaw) throw new TypeError(flaw)
  const { resource, instrumentationLibrary, parentSpanId } = span
  const overrides: PropertyDescriptorMap = {}
  if (instrumentationLibrary) overrides.instrumentationScope = { value: instrumentationLibrary }
  if (parentSpanId) overrides.parentSpanContext = { value: { spanId: parentSpanId } }
  if (resource.asyncAttributesPending && resource.getRawAttributes) {
    const settled = resource.getRawAttributes().filter(([, value]) => !(value instanceof Promise))
    overrides.resource = { value: { attributes: Object.fromEntries(settled.reverse()) } }
  }
  const bytes = sdk
    .serializers()
    .JsonTraceSerializer.serializeRequest([Object.create(span, overrides)])
  return new TextDecoder().decode(bytes)
}
