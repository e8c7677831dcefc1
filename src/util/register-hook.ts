import { register } from 'node:module'

/**
 * Registers a module hook. Node then pipes the hook thread's output into the process's own. That pipe's error
 * listener would make `console.log` crash the process after a reader such as `head` has left.
 */
export function registerHook(url: string, data: unknown): void {
  const streams = [process.stdout, process.stderr]
  const before = streams.flatMap((stream) => stream.listeners('error'))
  register(url, { data })
  for (const stream of streams)
    for (const listener of stream.listeners('error'))
      if (!before.includes(listener)) stream.off('error', listener as () => void)
}
