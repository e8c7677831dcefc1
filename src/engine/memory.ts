/** What an engine remembers between requests. It saves work, restores masks and withholds what was blocked. No safe result depends on it. */
import { hash } from 'node:crypto'
import { LRUCache } from 'lru-cache'

const MAX_BYTES = 32 * 2 ** 20
const MAX_IDLE_MS = 60 * 60 * 1000
/** What an entry costs beside its value: its key, and its place in the cache. */
const ENTRY_BYTES = 400

export class Memory {
  /** Whether it has ever been told of a blocked request. Until then, no request needs to look for one. */
  hasRefusals = false
  readonly #entries = new LRUCache<string, object>({
    maxSize: MAX_BYTES,
    maxEntrySize: MAX_BYTES / 8,
    ttl: MAX_IDLE_MS,
    updateAgeOnGet: true,
  })

  get<T extends object>(key: string): T | undefined {
    return this.#entries.get(key) as T | undefined
  }

  /** `bytes` is about what `value` takes. */
  set(key: string, value: object, bytes = 0): void {
    this.#entries.set(key, value, { size: ENTRY_BYTES + bytes })
  }
}

export function digest(data: string | Uint8Array): string {
  return hash('sha256', data, 'base64')
}

/** What one caller's requests leave for later ones, under the provider's names for turns that it holds. */
export class Held {
  readonly #memory: Memory
  readonly #caller: string
  #digest: string | undefined

  constructor(memory: Memory, caller: string) {
    this.#memory = memory
    this.#caller = caller
  }

  get<T>(kind: string, name: unknown): T | undefined {
    const entry = this.#memory.get<{ json: string }>(this.#toKey(kind, name))
    return entry && JSON.parse(entry.json)
  }

  /** Stores JSON. A plain slice of a string would keep the whole request's text alive. */
  set(kind: string, names: readonly unknown[], value: unknown): void {
    const entry = { json: JSON.stringify(value) }
    for (const name of names)
      this.#memory.set(this.#toKey(kind, name), entry, 200 + 2 * entry.json.length)
  }

  #toKey(kind: string, name: unknown): string {
    const text = String(name)
    return `${kind} ${(this.#digest ??= digest(this.#caller))} ${text.length > 64 ? digest(text) : text}`
  }
}
