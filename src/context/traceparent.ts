import { type Context, isSpanContextValid, trace } from '@opentelemetry/api'

/** The span of `ctx` as a W3C `traceparent`, or `''` if it has none. */
export function toTraceparent(ctx: Context): string {
  const span = trace.getSpanContext(ctx)
  return span && isSpanContextValid(span)
    ? `00-${span.traceId}-${span.spanId}-0${span.traceFlags & 1}`
    : ''
}

/** `ctx` in the trace of a stored `traceparent`, unless the application has a span of its own open. */
export function resumeTrace(ctx: Context, traceparent: unknown): Context {
  const [, traceId = '', spanId = '', flags] = String(traceparent).split('-')
  const span = { traceId, spanId, traceFlags: Number(flags) }
  return !trace.getSpan(ctx) && isSpanContextValid(span) ? trace.setSpanContext(ctx, span) : ctx
}
