/** What only saves work, such as rails' answers and the text of PDFs. No result depends on what it has. */
import { LRUCache } from 'lru-cache'

const MAX_BYTES = 32 * 2 ** 20
/** An entry is forgotten after an hour with no use. Each read looks at the clock, and `Date` is the quickest clock. */
export const LIFETIME = { ttl: 3_600_000, updateAgeOnGet: true, perf: Date }
/** What an entry costs beside its value: its key, and its place in the cache. */
export const ENTRY_BYTES = 400

export class Cache {
  readonly #entries = new LRUCache<string, NonNullable<unknown>>({
    maxSize: MAX_BYTES,
    maxEntrySize: MAX_BYTES / 8,
    ...LIFETIME,
  })

  get<T>(key: string): T | undefined {
    return this.#entries.get(key) as T | undefined
  }

  /** `bytes` is about what `value` takes. */
  set(key: string, value: NonNullable<unknown>, bytes = 0): void {
    this.#entries.set(key, value, { size: ENTRY_BYTES + bytes })
  }

  delete(key: string): void {
    this.#entries.delete(key)
  }
}
