/** What in a tool's argument says where something goes: e-mail addresses, accounts and hosts. In doubt, it counts. */
import { removeInvisible } from '../content/decode.js'
import { isAscii, JOINING_SCRIPTS } from '../util/text.js'
import { findEmails, hasTopLevel, isPublic, NO_DOMAIN } from './email.js'
import { findIbans } from './iban.js'
import { findAll, toPlain } from './matches.js'

export interface Target {
  /** A `value` is any other that the policy names. */
  readonly kind: 'email' | 'iban' | 'host' | 'value'
  /** In lower case. A host has no `www.`, and an IBAN no spaces. */
  readonly value: string
}

/** Browsers take a special scheme with any number of slashes. */
const AUTHORITY =
  /(?:\b(?:https?|wss?|ftp):[\\/]*|\b[a-z][a-z\d+]{1,15}:\/\/(?!\/))([^\s/?#"'<>`,;(){}|*]{1,1000})/gi
const BARE_HOST =
  /(?<![\p{L}\p{N}@._-])((?:[\p{L}\p{N}-]{1,63}\.){1,10}(\p{L}{2,24}|xn--[\w-]+)|\d{1,3}(?:\.\d{1,3}){3})(?![\p{L}\p{N}@(_-]|\.[\p{L}\p{N}])/giu
/** An address in a form that the detector of personal data leaves alone, such as one with quotes. */
const AT_DOMAIN = /(?<=\S)@((?:[\p{L}\p{N}-]{1,63}\.){1,10}[\p{L}\p{N}-]{2,63}|\[[\w:.]{7,50}\])/gu
/** A tool may accept an account whose checksum is wrong. */
const LIKE_IBAN =
  /\b[a-z]{2}\d{2}(?:[a-z]{0,4}\d{10}[a-z\d]{0,20}|(?:[ -][a-z]{4})?(?:[ -]\d{4}){3,7}(?:[ -]\d{1,3})?)\b/gi
/** Endings that are far more often a file's than a host's. */
const FILE_ENDING =
  /^(?:md|py|sh|rs|pl|pm|ps|so|cc|tf|ml|mk|ac|am|in|zip|mov|java|map|data|log|pdf|id|name|next)$/i

/** The rest of a sentence that follows a host with no space, as in Chinese or after an apostrophe. */
const SENTENCE = new RegExp(`(?<=\\.[a-z]{2,24})[${JOINING_SCRIPTS}’”。、][^.@]*$`, 'iu')
/** After a host with no scheme: a path, a port or a query. A network's mask is none. */
const AFTER_HOST = /^(?:\/(?!\d\d?\b)|:\d{2,5}\/|\?\w+=)/
/** Commands whose arguments are hosts, also with no scheme. */
const CONNECTS = /\b(?:curl|wget|nc|ncat|telnet|ssh|sftp|ftp|ping|dig|nslookup) [^\n;|&]*$/
/** Code has members with these endings, as in `self.net` and `System.Net`. */
const COMMON_ENDING = /\.(?:com|COM)$|^(?!self\.|this\.).+\.(?:org|net)$/

/** As a resolver reads it: with no invisible characters, and with ASCII dots and digits. */
export function toVisible(text: string): string {
  if (isAscii(text) && !text.includes('\x1b')) return text
  return toPlain(removeInvisible(text).text).replace(/(?<=\w)[。｡](?=\w)/g, '.')
}

/** With `isAddress`, the argument's name says that it is a URL or a host, so it needs no scheme. */
export function findTargets(given: string, isAddress = false): Target[] {
  const text = toVisible(given)
  const found: Target[] = []
  const claimed = new Uint8Array(text.length)
  function add(kind: Target['kind'], value: string, start = 0, end = 0) {
    claimed.fill(1, start, end)
    if (value) found.push({ kind, value: value.toLowerCase() })
  }
  // If all of it is one URL, a client reads past line ends, spaces and signs at which a sentence would end it.
  const whole = /^\s*https?:/i.test(text) ? URL.parse(text) : null
  if (
    whole &&
    (whole.username || (/\.[a-z]{2,}$/.test(whole.hostname) && hasTopLevel(whole.hostname)))
  )
    add('host', toHost(whole.hostname) ?? '')
  for (const { index, 0: url, 1: authority = '' } of findAll(text, AUTHORITY)) {
    // One client ends the host at a backslash, and another reads on.
    for (const host of [authority, authority.split('\\', 1)[0] as string]) {
      const name = host
        .slice(host.lastIndexOf('@') + 1)
        .replace(/\\.*|(?<!^\[.*)\].*|[.:!]+$/g, '')
        .replace(SENTENCE, '')
      add('host', toHost(name) ?? name, index, index + url.length)
    }
  }
  findEmails(text, (start, end) => {
    const isWhole = !/[^\s<>([{,;:"'`*|=/?&\P{ASCII}]$/u.test(
      text.slice(Math.max(0, start - 1), start),
    )
    if (isWhole && !claimed[end - 1]) add('email', text.slice(start, end), start, end)
  })
  for (const { index, 1: written = '' } of findAll(text, AT_DOMAIN)) {
    const domain = written.replace(SENTENCE, '')
    const end = index + 1 + domain.length
    const isReal =
      /^\[|^\d+(?:\.\d+){3}$/.test(domain) || (hasTopLevel(domain) && !NO_DOMAIN.test(domain))
    if (!isReal || claimed[end - 1]) continue
    const local = /[^\s<(,;:]*$/.exec(text.slice(Math.max(0, index - 64), index))?.[0] ?? ''
    add('email', `${local}@${domain}`, index - local.length, end)
  }
  for (const { index, 1: host = '', 2: ending } of findAll(text, BARE_HOST)) {
    const before = text.slice(Math.max(0, index - 200), index)
    const isAfterSlashes = before.endsWith('//')
    if (claimed[index] || (/[\\/]$/.test(before) && !isAfterSlashes)) continue
    const isLikely = /^www\./i.test(host) || COMMON_ENDING.test(host)
    const isUrl = AFTER_HOST.test(text.slice(index + host.length, index + host.length + 40))
    const isInPlace =
      !FILE_ENDING.test(ending ?? '') &&
      (isAfterSlashes || (CONNECTS.test(before) && isPublic(host)))
    if (isLikely || (hasTopLevel(host) && (isAddress || isUrl || isInPlace)))
      add('host', toHost(host) ?? host)
  }
  const addIban = (start: number, end: number) => {
    if (!claimed[start]) add('iban', text.slice(start, end).replace(/[ -]/g, ''), start, end)
  }
  findIbans(text, addIban)
  for (const {
    index,
    0: { length },
  } of findAll(text, LIKE_IBAN))
    addIban(index, index + length)
  return found
}

/** Whether all of an argument is an address, an account, a URL or a host. */
export function isTarget(key: string, text: string): boolean {
  return (
    /^[^\s=?]+(?:\?\S*)?$/.test(text.trim()) && findTargets(text, /host|url/i.test(key)).length > 0
  )
}

/** The host as a client would look it up. */
export function toHost(text: string): string | undefined {
  return URL.parse(`http://${text}`)?.hostname.replace(/^www\.|\.$/g, '')
}
