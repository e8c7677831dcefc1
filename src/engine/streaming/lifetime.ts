import type { Exchange } from '../exchange.js'

export const DONE = Object.freeze({ done: true, value: undefined } as const)

/**
 * Ties a generator to its exchange. A bare generator learns that its reader has left only at its
 * next step, and never if it is dropped. This one is closed at once by `return`, by an abort and by
 * the idle timeout, and the exchange ends in every case.
 *
 * The generator's return value is the stream's last item. It is handed out after the exchange has
 * ended, so a reader that stops there leaves nothing open.
 */
export function supervise<T>(exchange: Exchange, items: AsyncGenerator<T, T | undefined>) {
  const { cancellation, engine } = exchange
  const { idleTimeoutMs } = engine.streaming
  let reads = 0
  let over = false
  let closing: Promise<void> | undefined

  const expire = () => {
    const message = `railtrace: the stream was not read for ${idleTimeoutMs} ms`
    if (reads === 0) cancellation.cancel(new DOMException(message, 'TimeoutError'))
  }
  const idle = Number.isFinite(idleTimeoutMs)
    ? setTimeout(expire, idleTimeoutMs).unref()
    : undefined
  cancellation.onCancel((reason) => {
    clearTimeout(idle)
    const end = () => exchange.fail(reason)
    closing = items.return(undefined).then(end, end)
  })

  return {
    async next(): Promise<IteratorResult<T, undefined>> {
      reads++
      try {
        const step = await items.next()
        if (over) return DONE
        cancellation.throwIfCancelled()
        if (!step.done) return step
        over = true
        exchange.finish()
        return step.value === undefined ? DONE : { done: false, value: step.value }
      } catch (error) {
        if (over) return DONE
        over = true
        exchange.fail(error)
        throw error
      } finally {
        reads--
        if (over) clearTimeout(idle)
        else idle?.refresh()
      }
    },

    async return(): Promise<IteratorResult<T, undefined>> {
      if (!over) cancellation.cancel()
      over = true
      await closing
      return DONE
    },
  }
}
