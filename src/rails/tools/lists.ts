/** The lists in `toolRail`'s options, as tests. */
import { type Target, toHost } from '../../detectors/targets.js'
import { escapeRegExp } from '../../util/text.js'

/** Says which results of a tool are trusted: all of them, or the values under the keys that pass the test. */
export type ReadTrust = (tool: string) => true | ((key: string) => boolean) | undefined

/** `any` is what a `*` may stand for. */
export function toMatcher(patterns: readonly string[], any = '.*'): (name: string) => boolean {
  const sources = patterns.map((pattern) => pattern.split(/\*+/).map(escapeRegExp).join(any))
  const expression = new RegExp(`^(?:${sources.join('|')})$`, 'is')
  return (name) => patterns.length > 0 && expression.test(name)
}

/** A tool's own name may have a dot, so each entry is tried both ways. */
export function toTrust(entries: readonly string[]): ReadTrust {
  const isWhole = toMatcher(entries)
  const parts = entries.flatMap((entry) => {
    const [, tool, key] = /^(.+)\.([^.]+)$/.exec(entry) ?? []
    return tool && key ? { isTool: toMatcher([tool]), isKey: toMatcher([key]) } : []
  })
  return (tool) => {
    const own = parts.filter(({ isTool }) => isTool(tool))
    return (
      isWhole(tool) || (own.length > 0 ? (key) => own.some(({ isKey }) => isKey(key)) : undefined)
    )
  }
}

/** A `*` stays within one address or host, so that `*.example.com` is not met by `evil.test/.example.com`. */
export function toKnown(entries: readonly string[]): (target: Target) => boolean {
  const isValue = toMatcher(entries)
  const isAddress = toMatcher(entries, '[^@\\s,;/]*')
  const isNumber = toMatcher(entries.map((entry) => entry.replace(/[ ()-]/g, '')))
  const hosts = entries
    .map((entry) => entry.replace(/^https?:\/\/|\/$/gi, ''))
    .filter((entry) => !/[@/]/.test(entry))
  const isHost = toMatcher(
    hosts.map((host) => (host.includes('*') ? host : (toHost(host) ?? host))),
  )
  return ({ kind, value }) => {
    if (kind === 'host') return isHost(value) || isHost(`www.${value}`)
    if (kind === 'iban') return isNumber(value)
    if (kind === 'phone') return isNumber(value) || isNumber(value.replace('+', ''))
    return kind === 'email' || /[@,;]/.test(value) ? isAddress(value) : isValue(value)
  }
}
