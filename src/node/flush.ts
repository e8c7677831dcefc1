import { metrics, type ProxyTracerProvider, trace } from '@opentelemetry/api'
import { logs } from '@opentelemetry/api-logs'

/** Flushes the global providers, or the given parts in their place. Never rejects. */
export async function flushGlobalProviders(
  tracing: readonly object[] = [(trace.getTracerProvider() as ProxyTracerProvider).getDelegate()],
  loggers: object = logs.getLoggerProvider(),
): Promise<void> {
  const parts: { forceFlush?(): Promise<void> }[] = [
    ...tracing,
    loggers,
    metrics.getMeterProvider() as object,
  ]
  await Promise.allSettled(parts.map(async (part) => part.forceFlush?.()))
}
