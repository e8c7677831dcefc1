/** Over HTTP, the second line of the SDK repeats some of a call's arguments, and a resource's URI, in headers. A mask has to reach those too. */
import { isRecord, type Json } from '../../util/json.js'

const ENCODED = /^=\?base64\?(.*)\?=$/

/** The options of `send` for the request `checked`, which rails have made of `given`. */
export function withMirroredArguments(options: Json, given: Json, checked: Json): Json {
  if (checked === given || !options?.headers) return options
  const changes = new Map(listChanges(given.params, checked.params))
  const headers = Object.entries<string>(options.headers).flatMap(([name, value]) => {
    const encoded = ENCODED.exec(value)?.[1]
    const old = encoded === undefined ? value : Buffer.from(encoded, 'base64').toString()
    if (!/^mcp-(?:param-|name$)/i.test(name) || !changes.has(old)) return [[name, value]]
    const now = changes.get(old) ?? undefined
    return now === undefined
      ? []
      : [[name, `=?base64?${Buffer.from(String(now)).toString('base64')}?=`]]
  })
  return { ...options, headers: Object.fromEntries(headers) }
}

function listChanges(old: Json, now: Json): [string, unknown][] {
  if (isRecord(old)) return Object.keys(old).flatMap((key) => listChanges(old[key], now?.[key]))
  return old === now ? [] : [[String(old), now]]
}
