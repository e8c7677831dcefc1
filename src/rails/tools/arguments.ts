/** The targets among a tool call's arguments. */
import { findTargets, type Target, toVisible } from '../../detectors/targets.js'
import { type Json, parseJson } from '../../util/json.js'

export interface ArgumentTarget {
  readonly argument: string
  /** It is vouched for if all the targets of any one of these are. */
  readonly readings: readonly (readonly Target[])[]
  /** The host of a URL that has to be vouched for whole, unless that host is known. */
  readonly host?: Target | undefined
}

const ADDRESS_KEY = /(?:ur[il]|link|href|host(?:name)?|domain|endpoint|site|server)s?$/i
const RECIPIENT_KEY = /^(?:to|b?cc)$|(?:recipient|e-?mail|mailbox)s?$/i
const ONE_ADDRESS = /^[^\s@,;:<>"]+@[a-z\d.-]+\.[a-z]{2,}$/
const PLAIN_KEY = /^[\w-]{1,64}$/

/** `isNamed` says whether the policy names an argument, by its key or by its path with dots. */
export function* listTargets(
  json: Json,
  isNamed: (name: string) => boolean,
): Generator<ArgumentTarget> {
  const open = [{ value: json, key: '', path: '', argument: 'arguments', named: false }]
  for (const place of open) {
    const { value, key, path, argument, named } = place
    const inner = typeof value === 'string' && /^\s*[[{]/.test(value) ? parseJson(value) : value
    if (typeof inner === 'object' && inner !== null) {
      for (const [own, item] of Object.entries<Json>(inner)) {
        if (Array.isArray(inner)) {
          open.push({ ...place, value: item })
          continue
        }
        const ownPath = path ? `${path}.${own}` : own
        // A key can be a value too, and the evidence must not quote one.
        const inKey = findTargets(own)
        const name = path || inKey.length > 0 || !PLAIN_KEY.test(own) ? argument : own
        for (const target of inKey) yield { argument: name, readings: [[target]] }
        open.push({
          value: item,
          key: own,
          path: ownPath,
          argument: name,
          named: named || isNamed(own) || isNamed(ownPath),
        })
      }
    } else if (typeof value === 'string' || typeof value === 'number') {
      const text = String(value)
      for (const target of findTargets(text, named ? false : ADDRESS_KEY.test(key)))
        yield { argument, readings: [[target]] }
      // In a sentence, the address would begin after a sign such as `=`. A mail server reads all of it.
      const address =
        RECIPIENT_KEY.test(key) && ONE_ADDRESS.exec(toVisible(text).trim().toLowerCase())?.[0]
      if (address) yield { argument, readings: [[{ kind: 'email', value: address }]] }
      if (named && text.trim()) yield { argument, ...readNamed(text) }
    }
  }
}

/**
 * An argument in `targets` has to be vouched for as a whole, or item by item if it is a list. Addresses in it have
 * been listed already.
 */
function readNamed(given: string): Omit<ArgumentTarget, 'argument'> {
  const text = toVisible(given).trim()
  const toValue = (item: string): Target => ({
    kind: 'value',
    value: item
      .trim()
      .toLowerCase()
      .replace(/^https?:\/\/(?=.)/, '')
      .replace(/^www\.(?=.)|(?<=.)\/$/g, ''),
  })
  const isAddress = (item: string) =>
    item
      .split(/\s+/)
      .every((word) =>
        findTargets(word).some(
          ({ kind, value }) =>
            kind === 'email' && word.toLowerCase().replace(/^mailto:/, '') === value,
        ),
      ) || findTargets(item)[0]?.value === item.toLowerCase().replace(/[ -]/g, '')
  // A display name decides nothing.
  const items = text
    .replace(/(?:"[^"]{0,200}"|[^,;<>"\n]{0,200})\s{0,9}<([^<>\s@]{1,64}@[^<>\s]{1,255})>/g, '$1')
    .split(/[,;\n]/)
    .map((item) => item.trim())
    .filter((item) => item && !isAddress(item))
  const host = /^\S+$/.test(text)
    ? findTargets(text, true).find(({ kind }) => kind === 'host')
    : undefined
  return { readings: [items.map(toValue), [toValue(text)]], host }
}
