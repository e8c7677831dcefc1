import type { ReadableSpan } from '@opentelemetry/sdk-trace'
import { sdk } from '#sdk'
import { messageOf } from '../../util/terminal.js'
import { type Delivery, fromStatus, fromUnwritable, type Sender } from './sender.js'

/** Zipkin's exporter sets no limit, so a backend that hangs would hold its batch for good. */
const TIMEOUT_MS = 10_000

export function createZipkinSender(): Sender {
  const exporter = new (sdk.zipkin().ZipkinExporter)()
  return {
    send: (spans) =>
      new Promise<Delivery>((resolve) => {
        const late: Delivery = { next: 'retry', cause: `no answer within ${TIMEOUT_MS} ms` }
        const timer = setTimeout(resolve, TIMEOUT_MS, late).unref()
        exporter.export(spans as ReadableSpan[], ({ code, error }) => {
          clearTimeout(timer)
          resolve(code === 0 ? { next: 'done' } : fromError(error))
        })
      }).catch(fromUnwritable),
    // It holds nothing open, and its own shutdown would wait for a request that hangs.
    async shutdown() {},
  }
}

function fromError(error: unknown): Delivery {
  const cause = messageOf(error)
  const status = /status code from zipkin: (\d+)/.exec(cause)?.[1]
  return status ? fromStatus(Number(status), cause) : { next: 'retry', cause }
}
