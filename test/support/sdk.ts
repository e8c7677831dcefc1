import { context, DiagLogLevel, diag, metrics, propagation, trace } from '@opentelemetry/api'
import { logs as logsApi } from '@opentelemetry/api-logs'
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks'
import {
  CompositePropagator,
  W3CBaggagePropagator,
  W3CTraceContextPropagator,
} from '@opentelemetry/core'
import { LoggerProvider } from '@opentelemetry/sdk-logs'
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import { TracerProvider } from '@opentelemetry/sdk-trace'
import { RailIdsSpanProcessor, RailsInstrumentation } from 'railtrace'
import { expect, onTestFinished, vi } from 'vitest'

export const CONVERSATION = 'gen_ai.conversation.id'
export const ROUND_TRIP = 'guardrails.roundtrip.id'
export const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/

class PullReader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

/** Starts the real SDK for one test, and fails the test if a span is left open or ended twice. */
export function startSdk({ sampler, processors = [], ...config } = {}) {
  const spans = []
  const logs = []
  const open = new Set()
  const recorder = {
    onStart: (span) => open.add(span),
    onEnd: (span) => open.delete(span) && spans.push(span),
    forceFlush: async () => {},
    shutdown: async () => {},
  }
  const reader = new PullReader()
  const log = (...args) => logs.push(args.join(' '))
  diag.setLogger({ error: log, warn: log, info: log, debug: log, verbose: log }, DiagLogLevel.WARN)
  context.disable()
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable())
  propagation.setGlobalPropagator(
    new CompositePropagator({
      propagators: [new W3CTraceContextPropagator(), new W3CBaggagePropagator()],
    }),
  )
  trace.setGlobalTracerProvider(
    new TracerProvider({
      sampler,
      spanProcessors: [new RailIdsSpanProcessor(), ...processors, recorder],
    }),
  )
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }))
  const events = []
  const onEmit = (event) => events.push(event)
  logsApi.setGlobalLoggerProvider(new LoggerProvider({ processors: [{ ...recorder, onEmit }] }))
  const instrumentation = new RailsInstrumentation(config)

  onTestFinished(async () => {
    try {
      await vi.waitFor(() => expect([...open].map((span) => span.name)).toEqual([]))
      expect(logs.filter((line) => /only call end\(\)|on ended Span/.test(line))).toEqual([])
    } finally {
      instrumentation.disable()
      for (const api of [context, propagation, trace, metrics, logsApi, diag]) api.disable()
    }
  })

  const collect = async () =>
    (await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics)
  return {
    instrumentation,
    spans,
    open,
    logs,
    events,
    span(name) {
      const found = spans.filter((span) => span.name === name)
      expect(found, `spans named ${name}`).toHaveLength(1)
      return found[0]
    },
    named: (name) => spans.filter((span) => span.name === name),
    rails: () => spans.filter((span) => span.attributes['rail.name']),
    /** Such as `input pii transform`, with `!` for the verdict that stopped the request. */
    verdicts: () => spans.filter((span) => span.attributes['rail.name']).map(summary),
    metric: async (name) =>
      (await collect()).find((metric) => metric.descriptor.name === name)?.dataPoints ?? [],
    /** All that telemetry holds, to search for text that must not be there. */
    everything: async () =>
      JSON.stringify([
        spans.map(({ name, attributes, events, status }) => [name, attributes, events, status]),
        logs,
        events.map(({ attributes }) => attributes),
        await collect(),
      ]),
  }
}

export function summary({ attributes }) {
  return `${attributes['rail.type']} ${attributes['rail.name']} ${attributes['rail.verdict']}${attributes['rail.stop'] ? '!' : ''}`
}

export const distinct = (spans, key) => [...new Set(spans.map((span) => span.attributes[key]))]

/** The verdicts of each round trip, in the order in which their first checks ended. */
export const pairs = (spans) =>
  distinct(spans, ROUND_TRIP).map((id) =>
    spans.filter((span) => span.attributes[ROUND_TRIP] === id).map(summary),
  )
