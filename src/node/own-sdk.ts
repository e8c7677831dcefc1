import { logs } from '@opentelemetry/api-logs'
import type { Instrumentation } from '@opentelemetry/instrumentation'
import type { SpanProcessor } from '@opentelemetry/sdk-trace'
import { sdk } from '#sdk'
import { ensureContextManager } from '../context/manager.js'
import { RailIdsSpanProcessor } from '../telemetry/span-processor.js'
import { isTaken } from '../util/otel-globals.js'
import { info, warnOnce } from '../util/terminal.js'
import { flushOnExit } from './exit.js'
import { createProcessors } from './export/from-env.js'
import { flushGlobalProviders } from './flush.js'
import { makeWayForApplication } from './make-way.js'

/** Starts railtrace's own SDK, which runs until `stop` or until the application starts one. */
export function startOwnSdk(
  serviceName: string | undefined,
  instrumentations: Instrumentation[],
  tracesFile: SpanProcessor | undefined,
) {
  const { getStringFromEnv } = sdk.core()
  const { hostDetector, envDetector } = sdk.resources()
  const metricsExporter = getStringFromEnv('OTEL_METRICS_EXPORTER')
  const hasLogs = Symbol.for('io.opentelemetry.js.api.logs') in globalThis
  const exportsLogs = !hasLogs && getStringFromEnv('OTEL_LOGS_EXPORTER') !== undefined
  const free = (['propagation', 'metrics'] as const).filter((slot) => !isTaken(slot))

  info('started an OpenTelemetry SDK, since the application has none so far')
  const processors = [...createProcessors(), ...(tracesFile ? [tracesFile] : [])]
  ensureContextManager()
  const node = new (sdk.node().NodeSDK)({
    serviceName,
    contextManager: null as never,
    textMapPropagator: free.includes('propagation') ? undefined : null,
    instrumentations,
    spanProcessors: [new RailIdsSpanProcessor(), ...processors],
    // Not the process detector, which exports the command line and any text that is on it.
    resourceDetectors: getStringFromEnv('OTEL_NODE_RESOURCE_DETECTORS')
      ? undefined
      : [hostDetector, envDetector],
    // The SDK's default is to send both to the traces' endpoint, and Jaeger takes neither.
    metricReaders: metricsExporter && free.includes('metrics') ? undefined : [],
    logRecordProcessors: exportsLogs ? undefined : [],
  })
  // With nothing to export, the SDK would still fill the slot for logs.
  if (!exportsLogs) logs.setGlobalLoggerProvider = (provider) => provider
  try {
    node.start()
  } finally {
    Reflect.deleteProperty(logs, 'setGlobalLoggerProvider')
  }
  const loggers = exportsLogs ? logs.getLoggerProvider() : undefined

  let stopped: Promise<void> | undefined
  const flush = () => stopped ?? flushGlobalProviders(processors, loggers)
  const stop = () => (stopped ??= node.shutdown().then(stopFlushing, stopFlushing))
  const stopFlushing = flushOnExit({ flush, shutdown: stop })

  makeWayForApplication(exportsLogs ? [...free, 'logs'] : free, () => {
    info(
      "joined the OpenTelemetry SDK that the application started: spans go to that SDK's exporters",
    )
    if (/prometheus/.test(metricsExporter ?? ''))
      warnOnce("railtrace's SDK took the Prometheus port first: load railtrace after your SDK")
    stopFlushing()
    void stop()
  })
  return { flush, stop }
}
