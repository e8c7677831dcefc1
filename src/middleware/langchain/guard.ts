import { LRUCache } from 'lru-cache'
import type { ToolCall } from '../../content/messages.js'
import type { Engine } from '../../engine/engine.js'
import { digest } from '../../engine/memory.js'

/** One middleware's settings. */
export interface Guard {
  readonly engine: Engine
  readonly throws: boolean
  readonly savesRoundTrip: boolean
  readonly passed: Passed
}

/** A tool call, or a text of the result of the call `id`. */
type Item = ToolCall | { id: unknown; text: string }

/**
 * Digests of the latest tool calls and results that have passed. Two hooks see each of them, and the second can
 * skip its check. One that has been forgotten, or that resumes in another process, is checked again.
 */
export class Passed {
  readonly #digests = new LRUCache<string, true>({ max: 10_000 })

  add(conversationId: string | undefined, item: Item): void {
    this.#digests.set(toDigest(conversationId, item), true)
  }

  has(conversationId: string | undefined, item: Item): boolean {
    return this.#digests.has(toDigest(conversationId, item))
  }
}

function toDigest(conversationId: string | undefined, item: Item): string {
  const parts =
    'text' in item ? [item.id, item.text] : [item.id, item.function.name, item.function.arguments]
  return digest(JSON.stringify([conversationId, parts]))
}
