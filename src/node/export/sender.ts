import type { ReadableSpan, SpanExporter } from '@opentelemetry/sdk-trace'
import { messageOf } from '../../util/terminal.js'

/** What became of one batch. */
export type Delivery =
  | { readonly ok: true; readonly rejected?: { count: number; cause: string } | undefined }
  | {
      readonly ok: false
      readonly cause: string
      readonly retry: boolean
      readonly retryAfterMs?: number | undefined
    }

/** Makes one attempt to send a batch. Retrying is the caller's job. */
export interface Sender {
  /** Never rejects. `onWritten` is called once the backend has been handed all of the batch. */
  send(spans: ReadableSpan[], onWritten: () => void): Promise<Delivery>
  shutdown(): Promise<void>
}

export const RETRIED_STATUSES = [408, 429, 502, 503, 504]
/** The codes that OTLP says to retry. `RESOURCE_EXHAUSTED` also means a message that is too large. */
const RETRIED_GRPC_CODES = [1, 4, 10, 11, 14, 15]

/** A sender over one of the SDK's exporters that does not retry: gRPC or Zipkin. */
export function fromExporter(exporter: SpanExporter): Sender {
  return {
    async send(spans) {
      const { code, error } = await new Promise<{ code: number; error?: Error }>((resolve) =>
        exporter.export(spans, resolve),
      ).catch((error) => ({ code: 1, error }))
      if (code === 0) return { ok: true }
      const cause = messageOf(error ?? 'the export failed')
      const status = /status code from zipkin: (\d+)/.exec(cause)?.[1]
      const retry = status
        ? RETRIED_STATUSES.includes(Number(status))
        : typeof error?.code === 'string' || RETRIED_GRPC_CODES.includes(error?.code)
      return { ok: false, cause, retry }
    },
    shutdown: () => exporter.shutdown(),
  }
}
