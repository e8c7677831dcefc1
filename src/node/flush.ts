import { metrics, type ProxyTracerProvider, trace } from '@opentelemetry/api'
import { currentLoggerProvider } from '../telemetry/verdicts.js'

/** Flushes the global providers, or the given parts in place of those for spans and logs. Never rejects. */
export async function flushGlobalProviders(
  given: readonly object[] = [
    (trace.getTracerProvider() as ProxyTracerProvider).getDelegate(),
    currentLoggerProvider(),
  ],
): Promise<void> {
  const parts: { forceFlush?(): Promise<void> }[] = [...given, metrics.getMeterProvider() as object]
  await Promise.allSettled(parts.map(async (part) => part.forceFlush?.()))
}
