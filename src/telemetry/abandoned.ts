/** Ends the spans that wait for a thenable or a stream which the application never finishes. */
import { shared } from '../util/shared.js'

type OnError = (error: unknown) => void

const waiting = shared('abandoned', () => new Set<{ onError: OnError }>())
const collected = new FinalizationRegistry(abandon)

function abandon(entry: { onError: OnError }): void {
  if (waiting().delete(entry))
    entry.onError(new DOMException('The result was never read', 'AbortError'))
}

/**
 * Calls `onError` with an abort when `target` is collected, or the process ends. Returns the way to
 * call that off. `onError` must not hold on to `target`.
 */
export function whenAbandoned(target: object, onError: OnError): () => void {
  const entry = { onError }
  waiting().add(entry)
  collected.register(target, entry)
  return () => waiting().delete(entry)
}

/** For the end of the process, when nothing that is still unread will be read. */
export function abandonAll(): void {
  for (const entry of waiting()) abandon(entry)
}
