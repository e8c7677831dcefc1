import { messageOf } from '../../util/terminal.js'
import { truncate } from '../../util/text.js'
import type { LastPost } from './last-posts.js'
import type { Answer } from './post.js'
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
  /** The request that `send` would make, for an exit, at which nothing can be awaited. */
  toLastPost(items: Item[]): LastPost
  shutdown(): Promise<void>
}

/** For an HTTP status that is no success. Only these four may be retried, by OTLP's rules. */
export function fromRefusal({ response, bytes }: Answer): Delivery {
  const { statusCode: status = 0, statusMessage, headers } = response
  const cause = `it answered ${status} ${statusMessage}`
  if ([429, 502, 503, 504].includes(status))
    return { next: 'retry', cause, retryAfterMs: readRetryAfter(headers['retry-after']) }
  // The Collector says this with a 400, where the specification has 413.
  const isTooLarge = status === 413 || (status === 400 && bytes.includes('too large'))
  return { next: isTooLarge ? 'split' : 'drop', cause }
}

function readRetryAfter(header: string | undefined): number | undefined {
  const ms = /^\s*\d+\s*$/.test(header ?? '')
    ? Number(header) * 1000
    : Date.parse(header ?? '') - Date.now()
  return ms > 0 ? ms : undefined
}

/** For a request that got no answer. A TypeError is a bad header or setting, which no retry mends. */
export function fromFailure(error: unknown): Delivery {
  return { next: error instanceof TypeError ? 'drop' : 'retry', cause: messageOf(error) }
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
