type Listener = (reason: unknown) => void

/** Lets a subclass put its private field on an object that it did not make, where nobody else can see it. */
class Adopting {
  constructor(target: object) {
    // biome-ignore lint/correctness/noConstructorReturn: that is the point of this class
    return target
  }
}

/** Not in a `WeakMap`, whose values outlive a collection of the young heap. They would keep each finished request alive. */
class Listeners extends Adopting {
  readonly #all = new Set<Listener>()

  static of(signal: AbortSignal): Set<Listener> {
    if (#all in signal) return signal.#all
    const all = new Listeners(signal).#all
    signal.addEventListener('abort', () => {
      for (const listener of all) listener(signal.reason)
    })
    return all
  }
}

/**
 * Calls `listener` when `signal` aborts, at once if it has. Returns the way to stop listening. A
 * signal gets at most one real listener, since Node warns when many calls each add their own.
 */
export function onAbort(signal: AbortSignal | undefined, listener: Listener): () => void {
  if (signal?.aborted) listener(signal.reason)
  if (!signal || signal.aborted) return () => {}
  const waiting = Listeners.of(signal)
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

class LazySignal extends Adopting {
  static readonly #descriptor = {
    enumerable: true,
    get(this: LazySignal) {
      return this.#owner.signal
    },
  }
  readonly #owner: { signal: AbortSignal }

  constructor(target: object, owner: { signal: AbortSignal }) {
    super(target)
    this.#owner = owner
    Object.defineProperty(this, 'signal', LazySignal.#descriptor)
  }
}

/** Gives `target` the `signal` of `owner`, which makes it only if it is read. Most rails never do. */
export function withSignal<T extends object>(target: T, owner: { signal: AbortSignal }) {
  return new LazySignal(target, owner) as unknown as T & { signal: AbortSignal }
}
