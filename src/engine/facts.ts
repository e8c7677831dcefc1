/**
 * What cannot be worked out again from a request, such as the values of a turn that the provider holds. A fact is
 * JSON, and is written whole: nothing is read, merged and written back.
 */
import { LRUCache } from 'lru-cache'
import { digest } from '../util/digest.js'
import { ENTRY_BYTES, MAX_IDLE_MS } from './cache.js'

const MAX_BYTES = 64 * 2 ** 20
/** One API key can only push out its own facts. */
const MAX_BYTES_OF_CALLER = 16 * 2 ** 20
const CALLER_BYTES = 2000
const LIFETIME = { ttl: MAX_IDLE_MS, updateAgeOnGet: true }

type Entries = LRUCache<string, NonNullable<unknown>>

/** All the facts of an engine, by the digest of their caller. */
export type FactsByCaller = LRUCache<string, { entries: Entries }>

export function createFacts(): FactsByCaller {
  return new LRUCache({ maxSize: MAX_BYTES, ...LIFETIME })
}

/** The facts of one caller, which is one API key. */
export class Facts {
  readonly #all: FactsByCaller
  readonly #caller: string
  #digest: string | undefined

  constructor(all: FactsByCaller, caller: string) {
    this.#all = all
    this.#caller = caller
  }

  /** If so, no name is worth working out. */
  get isEmpty(): boolean {
    return this.#entries === undefined
  }

  /** Every reader gets the same object, and must not change it. */
  get<T>(kind: string, name: unknown): T | undefined {
    return this.#entries?.get(toKey(kind, name)) as T | undefined
  }

  set(kind: string, names: readonly unknown[], fact: NonNullable<unknown>): void {
    // A copy, since a slice of a string would keep the whole request's text alive.
    const json = JSON.stringify(fact)
    const copy = JSON.parse(json)
    const entries: Entries =
      this.#entries ?? new LRUCache({ maxSize: MAX_BYTES_OF_CALLER, ...LIFETIME })
    for (const name of names)
      entries.set(toKey(kind, name), copy, { size: ENTRY_BYTES + 2 * json.length })
    this.#all.set(this.#key, { entries }, { size: CALLER_BYTES + entries.calculatedSize })
  }

  get #key(): string {
    return (this.#digest ??= digest(this.#caller))
  }

  get #entries(): Entries | undefined {
    return this.#all.size > 0 ? this.#all.get(this.#key)?.entries : undefined
  }
}

function toKey(kind: string, name: unknown): string {
  const text = JSON.stringify(name) ?? ''
  return `${kind} ${text.length > 64 ? digest(text) : text}`
}
