/** The definition of a tool or of a reply's format. Rails read all of it, and its names stay, since callers need them exactly. */
import { isRecord, type Json } from '../util/json.js'
import { fieldsOf, type Place, restOf } from './places.js'

const NAME =
  /^(?:name|type|required|\$ref|propertyOrdering|server_label|allowed_?(?:tools|function_?names)|format)$/i
/** These keys hold sample data, in which a key called `name` is no name to keep. */
const SAMPLE = /^(?:default|(?:input_)?examples?|const|enum)$/

export function definitionIn(holder: Json, known?: ReadonlySet<string>): Place[] {
  return restOf(holder, known, keepNames)
}

/** The one definition at `holder[key]`. */
export function definitionAt(holder: Json, key: string): Place[] {
  return fieldsOf(holder, () => [key], keepNames)
}

/** Gives `now` with the keys and names of `old` put back, wherever the two have the same shape. */
function keepNames(old: Json, now: Json, key = ''): Json {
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
