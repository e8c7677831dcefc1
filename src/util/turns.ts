import { setImmediate as nextTurn } from 'node:timers/promises'

/** Runs `work`, and lets the event loop take a turn each time that it yields. If it never does, the result comes at once. */
export function inTurns<T>(
  work: Generator<unknown, T>,
  caller: { readonly signal?: AbortSignal | undefined },
): T | Promise<T> {
  let step = work.next()
  if (step.done) return step.value
  return (async () => {
    for (; !step.done; step = work.next()) {
      await nextTurn()
      caller.signal?.throwIfAborted()
    }
    return step.value
  })()
}
