import { randomUUID } from 'node:crypto'
import type { Context } from '@opentelemetry/api'
import type { ToolCall } from '../../content/messages.js'
import { getScope } from '../../context/scope.js'
import type { Cache } from '../../engine/cache.js'
import type { Engine } from '../../engine/engine.js'
import { digest } from '../../util/digest.js'

/** One middleware's settings. */
export interface Guard {
  readonly engine: Engine
  readonly throws: boolean
  readonly savesRoundTrip: boolean
  readonly passed: PassedItems
}

/** A tool call, or a text of the result of the call `id`. */
type Item = ToolCall | { id: unknown; text: string }

/**
 * Digests of the latest tool calls and results that have passed. Two hooks see each of them, and the second can
 * skip its check. One that has been forgotten, or that resumes in another process, is checked again.
 */
export class PassedItems {
  readonly #cache: Cache
  /** Tells this middleware from another on the same engine, which may have other legs. */
  readonly #id = randomUUID()

  constructor(cache: Cache) {
    this.#cache = cache
  }

  add(ctx: Context, item: Item): void {
    this.#cache.set(this.#toKey(ctx, item), true)
  }

  has(ctx: Context, item: Item): boolean {
    return this.#cache.get(this.#toKey(ctx, item)) === true
  }

  #toKey(ctx: Context, item: Item): string {
    const { userId, conversationId } = getScope(ctx)
    const texts = 'text' in item ? item.text : [item.function.name, item.function.arguments]
    return digest(JSON.stringify([this.#id, userId, conversationId, item.id, texts]))
  }
}
