import tlds from 'tlds'
import { JOINING_SCRIPTS } from '../util/text.js'
import type { OnRange } from './matches.js'

/** In a script with no spaces, the sentence around an address would pass for a part of it. */
const LETTER = `(?![${JOINING_SCRIPTS}])[\\p{L}\\p{N}\\p{M}]`
const LOCAL = new RegExp(`(?<=((?:${LETTER}|[._%+'-]){1,64}))@`, 'uy')
const DOMAIN = new RegExp(
  `(?:(?:${LETTER}|-){1,63}\\.){1,8}(?:xn--[a-z\\d-]{2,59}|(?:(?!\\p{N})${LETTER}){2,24})(?![A-Za-z\\d(])`,
  'iuy',
)
/** A package's version, or a file such as `logo@2x.png`. */
export const NO_DOMAIN =
  /^v?\d+\.(?:\d|x\b)(?!.*\.(?:com|org|net|io|example)$)|\.(?:png|jpe?g|gif|svg|webp|avif|[cm]?js|tsx?|css|json|html|service)$/i
/** Beside the public ones, those that are reserved or common in private networks. */
const TOP_LEVEL = new Set([
  ...tlds,
  'example',
  'test',
  'corp',
  'home',
  'invalid',
  'local',
  'localhost',
  'localdomain',
  'internal',
  'intranet',
  'private',
])

/** Code has names such as `the@agent.instructions`. A short or foreign ending may be a private or a misspelt one. */
export function hasTopLevel(domain: string): boolean {
  const ending = domain.slice(domain.lastIndexOf('.') + 1).toLowerCase()
  return !/^[a-z]{4,}$/.test(ending) || TOP_LEVEL.has(ending)
}

/** Whether it is an IP address, or ends as a known domain does. */
export function isPublic(host: string): boolean {
  return TOP_LEVEL.has(host.slice(host.lastIndexOf('.') + 1).toLowerCase()) || /\.\d+$/.test(host)
}

/** What a sentence or a URL has before an address, with no space between. */
const BEFORE_LOCAL = /^.*(?:\.\.|%(?:0A|2[027CF]|3[A-F]))|^[.'+%-]+/i
const NOBODY = /^(?:git|(?:no|do[_-]?not)[_-]?reply)$/i
/** The user or the password in a URL. */
const IN_URL = /:\/\/[^\s/@?#,;"]{0,200}$/

export function findEmails(text: string, onRange: OnRange): void {
  let done = 0
  for (let at = text.indexOf('@'); at !== -1; at = text.indexOf('@', at + 1)) {
    DOMAIN.lastIndex = at + 1
    let domain = DOMAIN.exec(text)?.[0]
    if (!domain || NO_DOMAIN.test(domain)) continue
    // The next sentence may follow with no space.
    if (!hasTopLevel(domain)) domain = domain.slice(0, domain.lastIndexOf('.'))
    if (!domain.includes('.') || !hasTopLevel(domain)) continue
    LOCAL.lastIndex = at
    const local = LOCAL.exec(text)?.[1]?.replace(BEFORE_LOCAL, '')
    if (!local || NOBODY.test(local) || IN_URL.test(text.slice(Math.max(0, at - 203), at))) continue
    onRange(Math.max(done, at - local.length), (done = at + 1 + domain.length))
  }
}
