/** Reads the standard variables. `NodeSDK` would, but not once it is given a span processor. */
import type { SpanExporter, SpanProcessor } from '@opentelemetry/sdk-trace'
import { sdk } from '#sdk'
import { info, warn } from '../util/terminal.js'
import { ExportProcessor } from './export-processor.js'
import { TerminalView } from './terminal-view.js'

/** The SDK's 10 s is spent on retries that keep a finished process alive while the backend is away. */
const DEFAULT_TIMEOUT_MS = 2000

export function processorsFromEnv(): SpanProcessor[] {
  const asked = sdk
    .core()
    .getStringListFromEnv('OTEL_TRACES_EXPORTER')
    ?.map((name) => name.toLowerCase())
  const names = new Set(asked?.length ? asked : otlpSetting('ENDPOINT') && ['otlp'])
  if (names.size === 0) {
    info('spans go to the terminal, since OTEL_EXPORTER_OTLP_ENDPOINT is not set')
    return [new TerminalView()]
  }
  info(`spans go to: ${[...names].join(', ')}`)
  if (names.has('none')) return []
  return [...names].flatMap((name) => processorFor(name) ?? [])
}

function processorFor(name: string): SpanProcessor | undefined {
  if (name === 'otlp') return otlpProcessor()
  if (name === 'console')
    return new (sdk.trace().SimpleSpanProcessor)({
      exporter: new (sdk.trace().ConsoleSpanExporter)(),
    })
  if (name === 'zipkin') {
    const endpoint = sdk.core().getStringFromEnv('OTEL_EXPORTER_ZIPKIN_ENDPOINT')
    return new ExportProcessor(
      new (sdk.zipkin().ZipkinExporter)(),
      withoutSecrets(endpoint ?? 'Zipkin'),
    )
  }
  warn(`ignored "${name}" in OTEL_TRACES_EXPORTER: use otlp, zipkin, console or none`)
  return undefined
}

function otlpProcessor(): SpanProcessor | undefined {
  const protocol = otlpSetting('PROTOCOL')?.toLowerCase() ?? 'http/json'
  const endpoint = otlpSetting('ENDPOINT')
  if (!Object.hasOwn(sdk.otlp, protocol)) {
    warn(
      `spans are not exported: the OTLP protocol "${protocol}" is none of ${Object.keys(sdk.otlp).join(', ')}`,
    )
    return undefined
  }
  // The exporter would take such an endpoint for no endpoint, and send to localhost.
  if (
    endpoint &&
    protocol !== 'grpc' &&
    !(/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint))
  ) {
    warn('spans are not exported: the OTLP endpoint must be a URL, such as http://localhost:4318')
    return undefined
  }
  const { OTLPTraceExporter } = sdk.otlp[protocol as keyof typeof sdk.otlp]()
  const exporter: SpanExporter = new OTLPTraceExporter(
    otlpSetting('TIMEOUT') ? {} : { timeoutMillis: DEFAULT_TIMEOUT_MS },
  )
  return new ExportProcessor(exporter, withoutSecrets(endpoint ?? 'the default OTLP endpoint'))
}

function otlpSetting(name: string): string | undefined {
  const { env } = process
  return (
    env[`OTEL_EXPORTER_OTLP_TRACES_${name}`]?.trim() ||
    env[`OTEL_EXPORTER_OTLP_${name}`]?.trim() ||
    undefined
  )
}

function withoutSecrets(endpoint: string): string {
  return endpoint.replace(/[^/]*@/, '').replace(/\?.*/s, '')
}
