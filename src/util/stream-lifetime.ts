import { onAbort } from './abort.js'

export const NO_MORE = Object.freeze({ done: true, value: undefined } as const)

interface Owner {
  /** The caller's. */
  readonly signal: AbortSignal | undefined
  cancel(reason: unknown): void
  readonly idleTimeoutMs: number
  fail(error: unknown): void
}

/**
 * Ties a generator to the request that owns it. A bare generator learns that its reader has left
 * only at its next step, and never if it is dropped. This one is closed at once by `return`, by an
 * abort and by the idle timeout, and the request ends in every case.
 *
 * The generator ends the request, and then returns the stream's last item, so a reader that stops
 * there leaves nothing open.
 */
export function tieToRequest<T>(items: AsyncGenerator<T, T | undefined>, owner: Owner) {
  const { idleTimeoutMs } = owner
  let stopped: { reason: unknown } | undefined
  let unfollow: (() => void) | undefined
  let reads = 0
  let over = false
  let closing: Promise<void> | undefined

  const expire = () => {
    const message = `railtrace: the stream was not read for ${idleTimeoutMs} ms`
    if (reads === 0) stop(new DOMException(message, 'TimeoutError'))
  }
  const idle = Number.isFinite(idleTimeoutMs)
    ? setTimeout(expire, idleTimeoutMs).unref()
    : undefined
  function stopWatching() {
    clearTimeout(idle)
    unfollow?.()
  }
  function stop(reason: unknown) {
    if (stopped) return
    stopped = { reason }
    stopWatching()
    owner.cancel(reason)
    const end = () => owner.fail(reason)
    closing = items.return(undefined).then(end, end)
  }
  unfollow = onAbort(owner.signal, stop)

  return {
    async next(): Promise<IteratorResult<T, undefined>> {
      reads++
      try {
        const step = await items.next()
        if (over) return NO_MORE
        if (stopped) throw stopped.reason
        if (!step.done) return step
        over = true
        return step.value === undefined ? NO_MORE : { done: false, value: step.value }
      } catch (error) {
        if (over) return NO_MORE
        over = true
        owner.fail(error)
        throw error
      } finally {
        reads--
        if (over) stopWatching()
        else idle?.refresh()
      }
    },

    async return(): Promise<IteratorResult<T, undefined>> {
      if (!over) stop(new DOMException('This operation was aborted', 'AbortError'))
      over = true
      await closing
      return NO_MORE
    },
  }
}
