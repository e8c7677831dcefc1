/** The definition of a tool or of a reply's format. Rails read all of it, and its names stay, since callers need them exactly. */
import { isRecord, type Json } from '../util/json.js'
import { type Place, restOf } from './places.js'

const NAME =
  /^(?:name|type|required|\$ref|propertyOrdering|server_label|allowed_?(?:tools|function_?names)|format)$/i
/** In there, a key called `name` holds data. */
const SAMPLE = /^(?:default|(?:input_)?examples?|const|enum)$/

export function definitionIn(holder: Json, known?: ReadonlySet<string>): Place[] {
  return restOf(holder, known, keepNames)
}

/** `now` with the keys and the names that `old` has, as far as the two have the same shape. */
export function keepNames(old: Json, now: Json, key = ''): Json {
  if (SAMPLE.test(key)) return now
  if (typeof old === 'string') return NAME.test(key) ? old : now
  if (Array.isArray(old) && Array.isArray(now) && old.length === now.length)
    return old.map((item, at) => keepNames(item, now[at], key))
  if (!isRecord(old) || !isRecord(now)) return now
  const values = Object.values(now)
  if (values.length !== Object.keys(old).length) return now
  const entries = Object.keys(old).map((name, at) => {
    const value = Object.hasOwn(now, name) ? now[name] : values[at]
    return [name, keepNames(old[name], value, key === 'properties' ? '' : name)]
  })
  return Object.fromEntries(entries)
}
