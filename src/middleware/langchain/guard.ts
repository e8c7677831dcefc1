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

const REMEMBERED = 10_000

/**
 * Digests of the latest tool calls and results that have passed. Two hooks see each of them, and the second can
 * skip its check. One that has been forgotten, or that resumes in another process, is checked again.
 */
export class Passed {
  readonly #digests = new Set<string>()

  add(conversationId: string | undefined, item: Item): void {
    this.#digests.add(toDigest(conversationId, item))
    if (this.#digests.size > REMEMBERED)
      this.#digests.delete(this.#digests.values().next().value as string)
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
