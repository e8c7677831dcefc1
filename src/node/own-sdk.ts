import { randomUUID } from 'node:crypto'
import { logs } from '@opentelemetry/api-logs'
import type { Instrumentation } from '@opentelemetry/instrumentation'
import type { SpanProcessor } from '@opentelemetry/sdk-trace'
import { sdk } from '#sdk'
import { ensureContextManager } from '../context/manager.js'
import { spanTap } from '../telemetry/span.js'
import { RailIdsSpanProcessor } from '../telemetry/span-processor.js'
import { withEnv } from '../util/env.js'
import { findLoggerProvider, isTaken } from '../util/otel-globals.js'
import { info, warnOnce } from '../util/terminal.js'
import { flushOnExit } from './exit.js'
import { createLogProcessors, createSpanProcessors } from './export/from-env.js'
import { watchMetricExporters } from './export/metrics.js'
import { ExportProcessor } from './export/processor.js'
import { readExporters } from './export/settings.js'
import { flushGlobalProviders } from './flush.js'
import { makeWayForApplication } from './make-way.js'
import { OpenSpans } from './open-spans.js'

/** Starts railtrace's own SDK, which runs until `stop` or until the application starts one. */
export function startOwnSdk(
  serviceName: string | undefined,
  instrumentations: Instrumentation[],
  tracesFile: SpanProcessor | undefined,
  reportWorkers: () => void,
) {
  const { defaultResource, resourceFromAttributes, hostDetector, envDetector } = sdk.resources()
  const free = (['propagation', 'metrics'] as const).filter((slot) => !isTaken(slot))
  const metricExporters = readExporters('METRICS', ['otlp', 'prometheus', 'console']) ?? []
  const hasLogs = Symbol.for('io.opentelemetry.js.api.logs') in globalThis || findLoggerProvider()

  info('started an OpenTelemetry SDK, since the application has none so far')
  const processors = [...createSpanProcessors(), ...(tracesFile ? [tracesFile] : [])]
  const logProcessors = hasLogs ? [] : createLogProcessors()
  const exportsLogs = logProcessors.length > 0
  const open = new OpenSpans()
  ensureContextManager()
  const { NodeSDK } = sdk.node()
  const config = {
    serviceName,
    // Without it, Prometheus takes all replicas for one counter. A detector's value overrides it.
    resource: defaultResource().merge(
      resourceFromAttributes({ 'service.instance.id': randomUUID() }),
    ),
    contextManager: null as never,
    textMapPropagator: free.includes('propagation') ? undefined : null,
    instrumentations,
    spanProcessors: [new RailIdsSpanProcessor(), ...processors, open],
    // Not the process detector, which exports the command line and any text that is on it.
    resourceDetectors: sdk.core().getStringFromEnv('OTEL_NODE_RESOURCE_DETECTORS')
      ? undefined
      : [hostDetector, envDetector],
    // The SDK's default is to send both to the traces' endpoint, and Jaeger takes neither.
    metricReaders: metricExporters.length > 0 && free.includes('metrics') ? undefined : [],
    logRecordProcessors: logProcessors,
  }
  // The SDK takes these names in lower case alone.
  const env = { ...process.env, OTEL_METRICS_EXPORTER: metricExporters.join() }
  const node = withEnv(env, () => new NodeSDK(config))
  spanTap().isDiscarded = processors.length === 0
  watchMetricExporters(node)
  // With nothing to export, the SDK would still fill the slot for logs.
  if (!exportsLogs) logs.setGlobalLoggerProvider = (provider) => provider
  try {
    node.start()
  } finally {
    Reflect.deleteProperty(logs, 'setGlobalLoggerProvider')
  }

  const all = [...processors, ...logProcessors]
  const exporting = all.filter((processor) => processor instanceof ExportProcessor)
  let stopped: Promise<void> | undefined
  const flush = () => stopped ?? flushGlobalProviders(all)
  const stop = () => (stopped ??= node.shutdown().then(stopFlushing, stopFlushing))
  const stopFlushing = flushOnExit({
    flush,
    shutdown: stop,
    reportWaiting() {
      for (const processor of exporting) processor.reportWaiting()
    },
    abandon(cause) {
      for (const processor of exporting) processor.abandon(cause)
      reportWorkers()
    },
  })

  makeWayForApplication(exportsLogs ? [...free, 'logs'] : free, () => {
    info(
      "joined the OpenTelemetry SDK that the application started: spans go to that SDK's exporters",
    )
    if (metricExporters.includes('prometheus'))
      warnOnce("railtrace's SDK took the Prometheus port first: load railtrace after your SDK")
    stopFlushing()
    spanTap().isDiscarded = false
    // A span that is open stays with this SDK, and nothing will flush it at the exit.
    open.follow((count) => void (count === 0 ? stop() : flush()))
  })
  return { flush, stop }
}
