/**
 * A worker thread that is unreferenced or terminated ends with no event, so it cannot say what it had
 * not sent. It keeps a count in memory that it shares with the main thread, which says so at its exit.
 */
import { getEnvironmentData, isMainThread, setEnvironmentData } from 'node:worker_threads'
import { warn } from '../../util/terminal.js'
import { describeCount, LOGS, type Signal, TRACES } from './signals.js'

const KEY = 'railtrace.unsettled'
const SIGNALS = [TRACES, LOGS]
const inherited = isMainThread ? undefined : (getEnvironmentData(KEY) as Int32Array | undefined)

/** Adds to the items that have been neither delivered nor reported as lost. */
export function countUnsettled(signal: Signal, count: number): void {
  if (inherited) Atomics.add(inherited, SIGNALS.indexOf(signal), count)
}

/** For the main thread. Returns the function that reports what its workers still hold. */
export function watchWorkers(): () => void {
  const counts = new Int32Array(new SharedArrayBuffer(4 * SIGNALS.length))
  function report(): void {
    SIGNALS.forEach((signal, index) => {
      const count = Atomics.exchange(counts, index, 0)
      if (count > 0)
        warn(
          `dropped ${describeCount(signal, count)} that a worker thread had not delivered: await telemetry.flush() in the worker before it ends`,
        )
    })
  }
  if (isMainThread) {
    setEnvironmentData(KEY, counts)
    process.on('exit', report)
  }
  return report
}
