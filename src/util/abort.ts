type Listener = (reason: unknown) => void

const LISTENERS = Symbol('railtrace.listeners')
type OwnSignal = AbortSignal & { [LISTENERS]?: Set<Listener> }

/** The listeners of callers' signals, which railtrace does not write into. */
const foreign = new WeakMap<AbortSignal, Set<Listener>>()

/** An `AbortController` that tells `onAbort` directly. A real listener costs as much as a span. */
export function createController(): AbortController {
  return new OwnController()
}

class OwnController extends AbortController {
  readonly #listeners = new Set<Listener>()

  constructor() {
    super()
    ;(this.signal as OwnSignal)[LISTENERS] = this.#listeners
  }

  override abort(reason?: unknown): void {
    if (this.signal.aborted) return
    super.abort(reason)
    for (const listener of this.#listeners) listener(this.signal.reason)
  }
}

/**
 * Calls `listener` when `signal` aborts, at once if it has. Returns the way to stop listening. A
 * signal gets at most one real listener, since Node warns when many calls each add their own.
 */
export function onAbort(signal: OwnSignal | undefined, listener: Listener): () => void {
  if (signal?.aborted) listener(signal.reason)
  if (!signal || signal.aborted) return () => {}
  const waiting = signal[LISTENERS] ?? foreign.get(signal) ?? listenTo(signal)
  waiting.add(listener)
  return () => waiting.delete(listener)
}

function listenTo(signal: AbortSignal): Set<Listener> {
  const waiting = new Set<Listener>()
  foreign.set(signal, waiting)
  signal.addEventListener('abort', () => {
    for (const listener of waiting) listener(signal.reason)
  })
  return waiting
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
