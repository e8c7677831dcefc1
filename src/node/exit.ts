import { abandonAll } from '../telemetry/abandoned.js'

const SIGNALS = ['SIGTERM', 'SIGINT'] as const
type Signal = (typeof SIGNALS)[number]

/** No backend holds a signal up for longer than this. */
const SIGNAL_DEADLINE_MS = 3000

interface Flushable {
  flush(): Promise<void>
  shutdown(): Promise<void>
  /** Says what has not been delivered yet. */
  reportWaiting(): void
  /** Reports that as lost. */
  abandon(cause: string): void
}

/**
 * Sends what is buffered before the process ends, and then lets it end as it would have.
 * Returns the function that undoes this.
 *
 * An application's signal handler often calls `process.exit()`, after which nothing can be sent.
 * So a signal is held back at `process.emit` until the flush is over, and only then delivered.
 */
export function flushOnExit(telemetry: Flushable): () => void {
  const emit = process.emit as (event: string | symbol, ...args: unknown[]) => boolean
  let active = true
  let flushing = false
  /** Whether the next `beforeExit` comes only because a flush kept the process alive. */
  let echo = false

  /** Libraries that re-raise a signal first check that nobody else listens, so ours steps aside. */
  function withoutOwnListener(signal: Signal, deliver: () => boolean): boolean {
    process.off(signal, listen)
    try {
      return deliver()
    } finally {
      if (active) process.off(signal, listen).prependListener(signal, listen)
    }
  }

  async function onSignal(signal: Signal, deliver = () => false) {
    const handled = process.listeners(signal).some((listener) => listener !== listen)
    // A second signal means that someone is waiting, so it is not held.
    if (!flushing) {
      flushing = true
      await withDeadline(handled ? telemetry.flush() : telemetry.shutdown())
      // The application's handler may raise the signal again.
      if (handled) telemetry.reportWaiting()
      flushing = false
    }
    // Outside this promise, so that a handler that throws is an uncaught exception as ever.
    if (handled) process.nextTick(withoutOwnListener, signal, deliver)
    else {
      // A process that a signal ends has no `exit` event.
      telemetry.abandon(`${signal} ended the process first`)
      process.off(signal, listen).kill(process.pid, signal)
    }
  }

  // Node binds `process.emit` to a signal when its first listener comes. If that was before us, the
  // signal cannot be held, and arrives here together with the application's handlers.
  function listen(signal: NodeJS.Signals): void {
    void onSignal(signal as Signal)
    process.off(signal, listen)
  }

  /**
   * Flushes after the application's `beforeExit` listeners, which may run checks. The flush causes one more
   * `beforeExit`, which the application must not see.
   */
  function onBeforeExit(deliver: () => boolean): boolean {
    if (echo) {
      echo = false
      return false
    }
    const before = countWork()
    const flush = () => {
      // If the listeners have left work behind, the next turn would have come anyway.
      echo = countWork() <= before
      if (echo) setImmediate(() => {})
      if (echo) abandonAll()
      void telemetry.flush()
    }
    // A tick that is queued from a promise runs once all the listeners' promises have.
    queueMicrotask(() => process.nextTick(flush))
    return deliver()
  }

  function holdingEmit(this: unknown, event: string | symbol, ...args: unknown[]) {
    const deliver = () => emit.call(this, event, ...args)
    if (active && event === 'beforeExit') return onBeforeExit(deliver)
    if (!active || !SIGNALS.includes(event as Signal)) return deliver()
    // Only a signal from the system comes with its number.
    if (typeof args[1] !== 'number') return withoutOwnListener(event as Signal, deliver)
    void onSignal(event as Signal, deliver)
    return true
  }

  process.emit = holdingEmit as typeof process.emit
  for (const signal of SIGNALS) process.prependListener(signal, listen)

  return () => {
    active = false
    if (process.emit === holdingEmit) process.emit = emit as typeof process.emit
    for (const signal of SIGNALS) process.off(signal, listen)
  }
}

/** How many things keep the process alive. The standard streams are listed, but do not. */
function countWork(): number {
  return process.getActiveResourcesInfo().filter((kind) => !/^(?:Pipe|TTY)Wrap$/.test(kind)).length
}

function withDeadline(work: Promise<void>): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, SIGNAL_DEADLINE_MS)
    void work.then(() => {
      clearTimeout(timer)
      resolve()
    })
  })
}
