import { NO_MORE } from './stream-lifetime.js'

/** How long a provider that has finished its reply may take to close its stream. */
const GRACE_MS = 250

/**
 * Reads a stream whose sender may say that it has finished, and then leave it open or reset it.
 * `items` ends soon after `hasFinished`, whatever the sender does. `rest` has what comes later.
 */
export function readToFinish<T>(source: AsyncIterable<T>, hasFinished: () => boolean) {
  const iterator = source[Symbol.asyncIterator]()
  let pending: Promise<IteratorResult<T>> | undefined
  let hasEnded = false
  let timer: NodeJS.Timeout | undefined
  let due: Promise<undefined> | undefined

  async function readAfterFinish(waits: boolean): Promise<IteratorResult<T>> {
    due ??= new Promise((resolve) => (timer = setTimeout(resolve, GRACE_MS, undefined)))
    pending ??= iterator.next().catch(() => NO_MORE)
    const step = await (waits ? pending : Promise.race([due, pending]))
    hasEnded = step?.done === true
    if (hasEnded) clearTimeout(timer)
    else if (step) pending = undefined
    return step ?? NO_MORE
  }
  async function close(): Promise<IteratorResult<T>> {
    // A generator's `return` waits behind a read that may never finish.
    const closing = iterator.return?.().catch(() => {})
    if (!pending || hasEnded) await closing
    return NO_MORE
  }
  const iterate = (next: AsyncIterator<T>['next']): AsyncIterable<T> => ({
    [Symbol.asyncIterator]: () => ({ next, return: close }),
  })
  return {
    items: iterate(() => (hasFinished() ? readAfterFinish(false) : iterator.next())),
    rest: iterate(() => readAfterFinish(true)),
    /** Whether `rest` has nothing. */
    hasEnded: () => hasEnded || !due,
    close,
  }
}
