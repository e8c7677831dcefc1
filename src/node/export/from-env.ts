/** Makes the processors that the standard variables ask for. One that cannot start costs only itself. */
import type { NodeSDKConfiguration } from '@opentelemetry/sdk-node'
import type { SpanProcessor } from '@opentelemetry/sdk-trace'
import { sdk } from '#sdk'
import { info, messageOf, warn } from '../../util/terminal.js'
import { TerminalView } from '../terminal-view.js'
import { createStdoutProcessor } from './json-lines.js'
import { createGrpcSender } from './otlp-grpc.js'
import { createHttpSender } from './otlp-http.js'
import { ExportProcessor } from './processor.js'
import { readExporters, readOtlpSetting, readWholeNumber, withoutSecrets } from './settings.js'
import { LOGS, type Signal, TRACES } from './signals.js'
import { createZipkinSender } from './zipkin.js'

const PROTOCOLS = ['http/json', 'http/protobuf', 'grpc']

type LogProcessor = NonNullable<NodeSDKConfiguration['logRecordProcessors']>[number]

const SPAN_PROCESSORS: Record<string, () => SpanProcessor> = {
  otlp: () => createOtlpProcessor(TRACES),
  'otlp/stdout': createStdoutProcessor,
  zipkin() {
    const endpoint = sdk.core().getStringFromEnv('OTEL_EXPORTER_ZIPKIN_ENDPOINT')
    if (endpoint) assertUrl(endpoint, 'the Zipkin endpoint', 'http://localhost:9411/api/v2/spans')
    return new ExportProcessor(
      TRACES,
      createZipkinSender(endpoint),
      withoutSecrets(endpoint ?? 'Zipkin'),
    )
  },
  console() {
    const { SimpleSpanProcessor, ConsoleSpanExporter } = sdk.trace()
    return new SimpleSpanProcessor({ exporter: new ConsoleSpanExporter() })
  },
}

const LOG_PROCESSORS: Record<string, () => LogProcessor> = {
  otlp: () => createOtlpProcessor(LOGS),
  console() {
    const { SimpleLogRecordProcessor, ConsoleLogRecordExporter } = sdk.node().logs
    return new SimpleLogRecordProcessor({ exporter: new ConsoleLogRecordExporter() })
  },
}

export function createSpanProcessors(): SpanProcessor[] {
  const names =
    readExporters('TRACES', Object.keys(SPAN_PROCESSORS)) ??
    (readOtlpSetting('TRACES', 'ENDPOINT') && ['otlp'])
  if (!names) {
    info('spans go to the terminal, since OTEL_EXPORTER_OTLP_ENDPOINT is not set')
    return [new TerminalView()]
  }
  info(`spans go to: ${names.join(', ') || 'none'}`)
  return createEach(TRACES, names, SPAN_PROCESSORS)
}

export function createLogProcessors(): LogProcessor[] {
  return createEach(LOGS, readExporters('LOGS', Object.keys(LOG_PROCESSORS)) ?? [], LOG_PROCESSORS)
}

function createEach<P>({ noun }: Signal, names: string[], makers: Record<string, () => P>): P[] {
  return names.flatMap((name) => {
    try {
      return [(makers[name] as () => P)()]
    } catch (error) {
      warn(`${noun}s are not exported: ${messageOf(error)}`)
      return []
    }
  })
}

function createOtlpProcessor(signal: Signal): ExportProcessor {
  const protocol = readOtlpSetting(signal.name, 'PROTOCOL')?.toLowerCase() ?? signal.protocol
  const endpoint = readOtlpSetting(signal.name, 'ENDPOINT')
  if (!PROTOCOLS.includes(protocol))
    throw new Error(`the OTLP protocol "${protocol}" is none of ${PROTOCOLS.join(', ')}`)
  // The SDK would take anything else for no endpoint, and send to localhost.
  if (endpoint && protocol !== 'grpc')
    assertUrl(endpoint, 'the OTLP endpoint', 'http://localhost:4318')
  const timeout = readOtlpSetting(signal.name, 'TIMEOUT', (name) => readWholeNumber(name, 1))
  const sender =
    protocol === 'grpc'
      ? createGrpcSender(signal, timeout)
      : createHttpSender(signal, protocol, timeout)
  const target = withoutSecrets(endpoint ?? 'the default OTLP endpoint')
  return new ExportProcessor(signal, sender, target, timeout)
}

function assertUrl(endpoint: string, what: string, example: string): void {
  if (!/^https?:\/\//i.test(endpoint) || !URL.canParse(endpoint))
    throw new Error(`${what} must be a URL, such as ${example}`)
}
