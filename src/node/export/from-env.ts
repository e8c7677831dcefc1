/** Reads the standard variables. `NodeSDK` would, but not once it is given a span processor. */
import type { SpanProcessor } from '@opentelemetry/sdk-trace'
import { sdk } from '#sdk'
import { info, warn } from '../../util/terminal.js'
import { TerminalView } from '../terminal-view.js'
import { createStdoutProcessor } from './json-lines.js'
import { createHttpSender } from './otlp-http.js'
import { ExportProcessor } from './processor.js'
import { fromExporter } from './sender.js'

const PROTOCOLS = ['http/json', 'http/protobuf', 'grpc']
/** A gRPC call keeps a finished process alive, so it does not get the SDK's 10 s. */
const GRPC_TIMEOUT_MS = 4000

export function createProcessors(): SpanProcessor[] {
  const asked = sdk
    .core()
    .getStringListFromEnv('OTEL_TRACES_EXPORTER')
    ?.map((name) => name.toLowerCase())
  const names = new Set(asked?.length ? asked : readOtlpSetting('ENDPOINT') && ['otlp'])
  if (names.size === 0) {
    info('spans go to the terminal, since OTEL_EXPORTER_OTLP_ENDPOINT is not set')
    return [new TerminalView()]
  }
  info(`spans go to: ${[...names].join(', ')}`)
  if (names.has('none')) return []
  return [...names].flatMap((name) => createProcessor(name) ?? [])
}

function createProcessor(name: string): SpanProcessor | undefined {
  if (name === 'otlp') return createOtlpProcessor()
  if (name === 'otlp/stdout') return createStdoutProcessor()
  if (name === 'console') {
    const { SimpleSpanProcessor, ConsoleSpanExporter } = sdk.trace()
    return new SimpleSpanProcessor({ exporter: new ConsoleSpanExporter() })
  }
  if (name === 'zipkin') {
    const endpoint = sdk.core().getStringFromEnv('OTEL_EXPORTER_ZIPKIN_ENDPOINT')
    return new ExportProcessor(
      fromExporter(new (sdk.zipkin().ZipkinExporter)()),
      withoutSecrets(endpoint ?? 'Zipkin'),
    )
  }
  warn(`ignored "${name}" in OTEL_TRACES_EXPORTER: use otlp, otlp/stdout, zipkin, console or none`)
  return undefined
}

function createOtlpProcessor(): SpanProcessor | undefined {
  const protocol = readOtlpSetting('PROTOCOL')?.toLowerCase() ?? 'http/json'
  const endpoint = readOtlpSetting('ENDPOINT')
  if (!PROTOCOLS.includes(protocol)) {
    warn(
      `spans are not exported: the OTLP protocol "${protocol}" is none of ${PROTOCOLS.join(', ')}`,
    )
    return undefined
  }
  // The SDK would take such an endpoint for no endpoint, and send to localhost.
  if (
    endpoint &&
    protocol !== 'grpc' &&
    !(/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint))
  ) {
    warn('spans are not exported: the OTLP endpoint must be a URL, such as http://localhost:4318')
    return undefined
  }
  const timeout = Number(readOtlpSetting('TIMEOUT')) || undefined
  const sender =
    protocol === 'grpc'
      ? fromExporter(
          new (sdk.grpc().OTLPTraceExporter)({ timeoutMillis: timeout ?? GRPC_TIMEOUT_MS }),
        )
      : createHttpSender(protocol)
  return new ExportProcessor(
    sender,
    withoutSecrets(endpoint ?? 'the default OTLP endpoint'),
    timeout,
  )
}

function readOtlpSetting(name: string): string | undefined {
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
