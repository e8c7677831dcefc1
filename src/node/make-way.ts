/** Lets an SDK that the application starts later take over from railtrace's. */
import { type ProxyTracerProvider, type Tracer, trace } from '@opentelemetry/api'
import { type LoggerProvider, logs } from '@opentelemetry/api-logs'
import { holdAsFallback, releaseFallback, type Slot } from '../util/otel-globals.js'

const LOGS = Symbol.for('io.opentelemetry.js.api.logs')

/**
 * Turns the global providers that railtrace's SDK has just registered into fallbacks. When the
 * application registers a tracer provider, all of them go, and `onReplaced` is called.
 */
export function makeWayForApplication(
  filled: readonly (Slot | 'logs')[],
  onReplaced: () => void,
): void {
  const others = filled.filter((slot) => slot === 'propagation' || slot === 'metrics')
  const releaseLogs = filled.includes('logs') ? holdLogs() : undefined
  const proxy = trace.getTracerProvider() as ProxyTracerProvider
  const own = proxy.getDelegate()
  let replaced = false

  // Libraries keep the tracer that they got at load, so each one has to follow the change.
  proxy.setDelegate({
    getTracer(...scope): Tracer {
      const first = own.getTracer(...scope)
      const current = () => (replaced ? trace.getTracerProvider().getTracer(...scope) : first)
      return {
        startSpan: (...args) => current().startSpan(...args),
        startActiveSpan: (...args: unknown[]) =>
          current().startActiveSpan(...(args as Parameters<Tracer['startActiveSpan']>)),
      }
    },
  })
  for (const slot of others) holdAsFallback(slot)
  holdAsFallback('trace', () => {
    replaced = true
    for (const slot of others) releaseFallback(slot)
    releaseLogs?.()
    onReplaced()
  })
}

/**
 * The same for the Logs API. It has no setter to watch, so a registration is recognised by the function that reads
 * the slot.
 */
function holdLogs(): () => void {
  const own = logs.getLoggerProvider()
  let held = true
  const release = () => {
    if (held) logs.disable()
    held = false
  }
  const following: LoggerProvider = {
    getLogger(...scope) {
      const current = () => (held ? own : logs.getLoggerProvider()).getLogger(...scope)
      return {
        emit: (record) => current().emit(record),
        enabled: (options) => current().enabled(options),
      }
    },
  }
  Object.defineProperty(globalThis, LOGS, {
    configurable: true,
    get() {
      if (new Error().stack?.includes('setGlobalLoggerProvider')) release()
      return held ? () => following : undefined
    },
  })
  return release
}
