/** Joins the trace of a request that has arrived. */
import {
  type Context,
  propagation,
  ROOT_CONTEXT,
  type TextMapGetter,
  TraceFlags,
  trace,
} from '@opentelemetry/api'
import { peek } from '../util/peek.js'
import { currentTracer } from './settings.js'

/** `ctx` in the trace that `headers` name, unless it is in one. */
export function joinTrace<T>(ctx: Context, headers: T, getter?: TextMapGetter<T>): Context {
  const remote = trace.getSpan(ctx)
    ? undefined
    : trace.getSpan(propagation.extract(ROOT_CONTEXT, headers, getter))
  return keepSampled(remote ? trace.setSpan(ctx, remote) : ctx)
}

/** The SDK's default sampler obeys the caller's flag, with which a client could keep its block out of the record. */
function keepSampled(ctx: Context): Context {
  const parent = trace.getSpanContext(ctx)
  if (!parent || parent.traceFlags & TraceFlags.SAMPLED || hasOwnSampler()) return ctx
  return trace.setSpanContext(ctx, {
    ...parent,
    traceFlags: parent.traceFlags | TraceFlags.SAMPLED,
  })
}

function hasOwnSampler(): boolean {
  if (process.env.OTEL_TRACES_SAMPLER?.trim()) return true
  const tracer = currentTracer()
  const sampler = peek(tracer, '_sampler') ?? peek(tracer, '_delegate', '_sampler')
  return sampler !== undefined && !String(sampler).startsWith('ParentBased{root=AlwaysOnSampler,')
}
