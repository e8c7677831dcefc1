/**
 * What cannot be worked out again from a request, such as the values of a turn that the provider holds. A fact is
 * JSON, and is written whole: nothing is read, merged and written back.
 */
import { LRUCache } from 'lru-cache'
import { digest } from '../util/digest.js'
import { ENTRY_BYTES, LIFETIME } from './cache.js'
import { StoreAccess } from './store.js'
import type { Store } from './types.js'

const MAX_BYTES = 64 * 2 ** 20
/** A limit for each API key, so that one caller cannot push out all the facts of the others. */
const MAX_BYTES_OF_CALLER = 16 * 2 ** 20
const CALLER_BYTES = 2000

type Entries = LRUCache<string, NonNullable<unknown>>

/** All the facts of an engine, by the digest of their caller. */
export type FactsByCaller = LRUCache<string, { entries: Entries }>

export function createFacts(): FactsByCaller {
  return new LRUCache({ maxSize: MAX_BYTES, ...LIFETIME })
}

/**
 * A fact to fetch. Set `mayChange` if the provider reuses the name, since another replica may then have replaced the
 * fact.
 */
export type Wanted = readonly [kind: string, name: unknown, mayChange?: boolean]

/** The facts of one caller, which is one API key. */
export class Facts {
  readonly #all: FactsByCaller
  readonly #caller: string
  readonly #store: StoreAccess | undefined
  /** The keys that this request has already asked the store for. */
  #asked: Set<string> | undefined
  #digest: string | undefined
  #own: Entries | undefined

  constructor(all: FactsByCaller, caller: string, store?: Store) {
    this.#store = store && new StoreAccess(store, caller)
    this.#all = all
    this.#caller = caller
  }

  /** Whether the caller has no facts. Working out a fact's name can then be skipped. */
  get isEmpty(): boolean {
    return this.#entries === undefined
  }

  /** Every reader gets the same object, and must not change it. */
  get<T>(kind: string, name: unknown): T | undefined {
    return this.#entries?.get(toKey(kind, name)) as T | undefined
  }

  get isShared(): boolean {
    return this.#store !== undefined
  }

  /** Fetches those that this process lacks, in one call to the store. Returns whether it found any. */
  async load(wanted: readonly Wanted[]): Promise<boolean> {
    if (!this.#store) return false
    const [entries, asked] = [this.#entries, (this.#asked ??= new Set())]
    const keys = wanted.flatMap(([kind, name, mayChange]) => {
      const key = toKey(kind, name)
      const isKnown = !name || asked.has(key) || (!mayChange && entries?.has(key))
      return isKnown ? [] : asked.add(key) && key
    })
    const found = keys.length > 0 ? await this.#store.read(keys) : []
    for (const [at, json] of found.entries()) if (json) this.#keep([keys[at] as string], json)
    return found.some(Boolean)
  }

  /** Keeps `fact` under each of `names`. Unless `isShared`, it does not go to the store. */
  set(kind: string, names: readonly unknown[], fact: NonNullable<unknown>, isShared = true): void {
    const [keys, json] = [names.map((name) => toKey(kind, name)), JSON.stringify(fact)]
    this.#keep(keys, json)
    for (const key of isShared ? keys : []) this.#store?.write(key, json)
  }

  /** Waits until the store has what was set. */
  flush(): Promise<unknown> | undefined {
    return this.#store?.flush()
  }

  #keep(keys: readonly string[], json: string): void {
    // A copy, since a slice of a string would keep the whole request's text alive.
    const copy = JSON.parse(json)
    const entries: Entries =
      this.#entries ?? new LRUCache({ maxSize: MAX_BYTES_OF_CALLER, ...LIFETIME })
    for (const key of keys) entries.set(key, copy, { size: ENTRY_BYTES + 2 * json.length })
    this.#all.set(this.#key, { entries }, { size: CALLER_BYTES + entries.calculatedSize })
  }

  get #key(): string {
    return (this.#digest ??= digest(this.#caller))
  }

  get #entries(): Entries | undefined {
    return (this.#own ??= this.#all.size > 0 ? this.#all.get(this.#key)?.entries : undefined)
  }
}

function toKey(kind: string, name: unknown): string {
  const text = JSON.stringify(name) ?? ''
  return `${kind} ${text.length > 64 ? digest(text) : text}`
}
