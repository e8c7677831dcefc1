import { messageOf } from '../../util/terminal.js'
import { truncate } from '../../util/text.js'
import type { BackendAnswer, Item } from './signals.js'

/** What became of one batch. */
export type Delivery =
  /** The backend has it, but for `rejected` of its items. `remark` is what it said of that. */
  | { readonly next: 'done'; readonly rejected?: number; readonly remark?: string | undefined }
  /** It is to be sent again as it is, sent again in halves, or given up. */
  | {
      readonly next: 'retry' | 'split' | 'drop'
      readonly cause: string
      readonly retryAfterMs?: number | undefined
    }

/** Makes one attempt to send a batch. Retrying is the caller's job. */
export interface Sender {
  /** `onWritten` is called once the backend has been handed all of the batch. */
  send(items: Item[], onWritten: () => void): Promise<Delivery>
  shutdown(): Promise<void>
}

/** For an HTTP status that is no success. Only these four may be retried, by OTLP's rules. */
export function fromStatus(status: number, cause: string, retryAfterMs?: number): Delivery {
  if ([429, 502, 503, 504].includes(status)) return { next: 'retry', cause, retryAfterMs }
  return { next: status === 413 ? 'split' : 'drop', cause }
}

export function fromAnswer({ partialSuccess }: BackendAnswer): Delivery {
  const { rejectedSpans, rejectedLogRecords, errorMessage } = partialSuccess ?? {}
  const rejected = Math.max(0, Math.floor(Number(rejectedSpans ?? rejectedLogRecords)) || 0)
  return { next: 'done', rejected, remark: errorMessage ? truncate(errorMessage) : undefined }
}

/** For a batch that could not be serialised. Halving it finds the item that is at fault. */
export function fromUnwritable(error: unknown): Delivery {
  return { next: 'split', cause: `it cannot be serialised (${messageOf(error)})` }
}
