/** LangChain runs the two legs as separate graph nodes, so each derives the same ID by itself. */
import { createHash } from 'node:crypto'

/** The last message before the model's reply. */
export interface Anchor {
  readonly id?: string | undefined
}

// On the global object: the instrumentation and `railsMiddleware` may be different copies.
const CHECKED = Symbol.for('railtrace.langchain-anchors')
const shared = globalThis as { [CHECKED]?: WeakSet<object> }

/** In the shape of a UUID of version 8, the one for derived IDs. */
export function derivedRoundTrip(thread: unknown, anchor: Anchor | undefined): string | undefined {
  if (anchor?.id === undefined) return undefined
  const hex = createHash('sha256')
    .update(`${String(thread)}\n${anchor.id}`)
    .digest('hex')
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5')
}

/** Notes that the model call which follows `anchor` has a round trip already. */
export function markAnchor(anchor: Anchor | undefined): void {
  shared[CHECKED] ??= new WeakSet()
  if (anchor) shared[CHECKED].add(anchor)
}

/** The round trip for `railsMiddleware` to join, if LangChain's own checks are on this call too. */
export function markedRoundTrip(thread: unknown, anchor: Anchor | undefined): string | undefined {
  return anchor && shared[CHECKED]?.has(anchor) ? derivedRoundTrip(thread, anchor) : undefined
}
