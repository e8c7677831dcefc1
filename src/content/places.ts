/** The one way to name a text: where it stands, so that a rewrite can go back there. */
import { isRecord, type Json } from '../util/json.js'
import { parseExact, stringifyExact } from './exact-json.js'
import { spreadRewrite } from './spread.js'

export interface Place {
  readonly text: string
  set(text: string): void
}

export type Key = string | number

/** The value at `holder[key]`. Rails get one that is no string as JSON, as the model does. */
export function placeAt(holder: Json, key: Key): Place {
  return new ValuePlace(holder, key)
}

/**
 * A place with its own way to read and write. An object literal with a getter would do the same, but V8 keeps such a getter
 * in its old heap, and with it the whole request, until a full collection.
 */
export class LivePlace implements Place {
  readonly #read: () => string

  constructor(
    read: () => string,
    readonly set: (text: string) => void,
  ) {
    this.#read = read
  }

  get text(): string {
    return this.#read()
  }
}

class ValuePlace implements Place {
  readonly #holder: Json
  readonly #key: Key

  constructor(holder: Json, key: Key) {
    this.#holder = holder
    this.#key = key
  }

  get text(): string {
    const value = this.#holder[this.#key]
    return typeof value === 'string' ? value : stringifyExact(value ?? null)
  }

  set(text: string): void {
    const isText = typeof this.#holder[this.#key] === 'string'
    this.#holder[this.#key] = isText ? text : (parseExact(text) ?? text)
  }
}

type Merge = (old: Json, now: Json) => Json

/** The fields of `holder` that are not `known`. */
export function restOf(holder: Json, known?: ReadonlySet<string>, merge?: Merge): Place[] {
  return fieldsOf(holder, () => Object.keys(holder).filter((key) => !known?.has(key)), merge)
}

/** Fields of `holder` as one JSON object, so that rails see each value beside its key. `merge` decides what of a rewrite is kept. */
export function fieldsOf(holder: Json, list: () => string[], merge?: Merge): Place[] {
  const listKeys = () => list().filter((key) => hasText(holder[key]))
  if (listKeys().length === 0) return []
  const read = () => stringifyExact(Object.fromEntries(listKeys().map((key) => [key, holder[key]])))
  function write(text: string) {
    const old = listKeys()
    const parsed = merge ? merge(parseExact(read()), parseExact(text)) : parseExact(text)
    for (const key of old) delete holder[key]
    Object.assign(holder, isRecord(parsed) ? parsed : { [old[0] ?? 'text']: text })
  }
  return [new LivePlace(read, write)]
}

/** Whether a value holds a string, or a number that is long enough to identify someone. */
export function hasText(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) >= 1e8
  if (typeof value === 'string') return value !== ''
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return false
  return Object.entries(value).some(([key, item]) => hasText(item) || /@|\d{4}/.test(key))
}

/** Several places as one, a line for each. A rewrite changes only those that it touches. */
export function joinPlaces(places: readonly Place[]): Place {
  if (places.length === 1) return places[0] as Place
  let kept = places
  function write(text: string) {
    const old = kept.map((place) => place.text)
    const rewrites = spreadRewrite(old, text, '\n')
    for (const [at, place] of kept.entries())
      if (rewrites[at] !== old[at]) place.set(rewrites[at] as string)
    // Emptying a place may have removed it from its message.
    kept = kept.filter((_, at) => at === 0 || rewrites[at] !== '')
  }
  return new LivePlace(() => kept.map(({ text }) => text).join('\n'), write)
}

/** A text that a signature covers. It cannot be edited, so a rewrite calls `drop` to leave it out. */
export function seal(places: readonly Place[], drop: () => void): Place[] {
  if (places.length === 0) return []
  const sealed = {
    text: joinPlaces(places).text,
    set(text: string) {
      sealed.text = text
      drop()
    },
  }
  return [sealed]
}

export function removeFrom(list: Json[], item: Json): void {
  if (list.includes(item)) list.splice(list.indexOf(item), 1)
}

export function keys(list: string): ReadonlySet<string> {
  return new Set(list.split(/\s+/))
}

/** A view of `holder` in which each of `names` reads and writes the field that it stands for. */
export function renamed(holder: Json, names: Readonly<Record<string, string>>): Json {
  const view = {}
  for (const [name, key] of Object.entries(names))
    Object.defineProperty(view, name, {
      get: () => holder[key],
      set: (value) => (holder[key] = value),
    })
  return view
}
