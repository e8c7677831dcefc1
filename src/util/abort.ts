type Listener = (reason: unknown) => void

const listeners = new WeakMap<AbortSignal, Set<Listener>>()

/**
 * Calls `listener` when `signal` aborts, at once if it has. Returns the way to stop listening. A
 * signal gets one real listener, since Node warns when many calls each add their own.
 */
export function onAbort(signal: AbortSignal | undefined, listener: Listener): () => void {
  if (signal?.aborted) listener(signal.reason)
  if (!signal || signal.aborted) return () => {}
  const waiting = listeners.get(signal) ?? new Set()
  if (!listeners.has(signal)) {
    listeners.set(signal, waiting)
    signal.addEventListener('abort', () => {
      for (const each of waiting) each(signal.reason)
    })
  }
  waiting.add(listener)
  return () => waiting.delete(listener)
}

/** Aborts `controller` when `signal` aborts. Returns the way to stop following. */
export function follow(controller: AbortController, signal: AbortSignal | undefined): () => void {
  return onAbort(signal, (reason) => controller.abort(reason))
}

/** Settles as `work` does, or rejects on an abort, so work that ignores its signal holds nothing up. */
export function race<T>(work: T | PromiseLike<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const stop = onAbort(signal, reject)
    Promise.resolve(work).then(
      (value) => {
        stop()
        resolve(value)
      },
      (error) => {
        stop()
        reject(error)
      },
    )
  })
}
