/** What differs between the two things that railtrace delivers itself: spans and log records. */
import type { Attributes, HrTime, Link } from '@opentelemetry/api'
import type { IExporterMetricsHelper, ISerializer } from '@opentelemetry/otlp-transformer'
import { sdk } from '#sdk'

/** The part of a span or a log record that the export reads. */
export interface Item {
  readonly attributes: Attributes
  readonly resource: { waitForAsyncAttributes?(): Promise<void> }
  readonly name?: string
  readonly body?: unknown
  readonly startTime?: HrTime
  readonly endTime?: HrTime
  readonly hrTime?: HrTime
  readonly events?: readonly { time: HrTime; attributes?: Attributes }[]
  readonly links?: readonly Link[]
}

export interface BackendAnswer {
  partialSuccess?: { rejectedSpans?: number; rejectedLogRecords?: number; errorMessage?: string }
}

export interface Signal {
  /** As in `OTEL_TRACES_EXPORTER`. */
  readonly name: 'TRACES' | 'LOGS'
  readonly noun: string
  /** How the variables for its batches begin. */
  readonly batching: string
  readonly delayMs: number
  readonly protocol: string
  readonly grpcPath: string
  codecs(): {
    json: ISerializer<Item[], BackendAnswer>
    protobuf: ISerializer<Item[], BackendAnswer>
    counter: IExporterMetricsHelper<Item[]>
  }
}

export const TRACES: Signal = {
  name: 'TRACES',
  noun: 'span',
  batching: 'OTEL_BSP',
  delayMs: 5000,
  protocol: 'http/json',
  grpcPath: '/opentelemetry.proto.collector.trace.v1.TraceService/Export',
  codecs: () => ({
    json: sdk.serializers().JsonTraceSerializer,
    protobuf: sdk.serializers().ProtobufTraceSerializer,
    counter: sdk.serializers().TraceExporterMetricsHelper as never,
  }),
}

export const LOGS: Signal = {
  name: 'LOGS',
  noun: 'log record',
  batching: 'OTEL_BLRP',
  delayMs: 1000,
  protocol: 'http/protobuf',
  grpcPath: '/opentelemetry.proto.collector.logs.v1.LogsService/Export',
  codecs: () => ({
    json: sdk.serializers().JsonLogsSerializer as never,
    protobuf: sdk.serializers().ProtobufLogsSerializer as never,
    counter: sdk.serializers().LogsExporterMetricsHelper as never,
  }),
}

/** Such as `2 spans`. */
export function describeCount({ noun }: Signal, count: number): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`
}
