import { isRecord } from '../util/json.js'

/** Strings under these keys come in pieces. Any other string is whole, and may be repeated. */
const PIECEWISE = /reasoning|thinking|^(?:text|summary|refusal|transcript|arguments)$/

type Fields = Record<string, unknown>

/** Adds a delta's fields to what has come before, as the whole reply would hold them. */
export function mergeDelta(into: object, delta: object): void {
  const gathered = into as Fields
  for (const [key, value] of Object.entries(delta)) {
    if (value === null || value === undefined || key === '__proto__') continue
    const known = Object.hasOwn(gathered, key) ? gathered[key] : undefined
    if (typeof value === 'string' && typeof known === 'string') {
      gathered[key] = PIECEWISE.test(key) ? known + value : value || known
    } else if (Array.isArray(value) && Array.isArray(known)) {
      for (const item of value) {
        if (continues(known.at(-1), item)) mergeDelta(known.at(-1), item)
        else known.push(structuredClone(item))
      }
    } else if (isRecord(value) && isRecord(known)) mergeDelta(known, value)
    else gathered[key] = structuredClone(value)
  }
}

/** Whether `item` is the next piece of the block `last`, and not a block of its own. */
function continues(last: unknown, item: unknown): boolean {
  if (!isRecord(last) || !isRecord(item) || last.type !== item.type || last.signature) return false
  return last.index === item.index && Object.keys(last).some((key) => PIECEWISE.test(key))
}
