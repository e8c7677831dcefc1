/** What in a tool's argument says where something goes: e-mail addresses, accounts and hosts. In doubt, it counts. */
import { removeInvisible } from '../content/decode.js'
import { TOKEN } from '../content/tokens.js'
import { isAscii, JOINING_SCRIPTS } from '../util/text.js'
import { findEmails, hasTopLevel, isPublic, NO_DOMAIN } from './email.js'
import { findIbans } from './iban.js'
import { findAll, toPlain } from './matches.js'

export interface Target {
  /** The kind `value` is an argument that the `targets` option names, or a token that stands for a target. */
  readonly kind: 'email' | 'iban' | 'host' | 'phone' | 'value'
  /** In lower case. A host has no `www.`, an IBAN no spaces, and a phone number only digits after its `+`. */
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
const PHONE = /\+?\(?\d[\d ().-]{5,22}\d/g
/** Code has members with these endings, as in `self.net` and `System.Net`. */
const COMMON_ENDING = /\.(?:com|COM)$|^(?!self\.|this\.).+\.(?:org|net)$/

const URL_START = /^\s*(?:(?:https?|wss?|ftp):|[a-z][a-z\d+]{1,15}:\/\/)/i
const WHOLE_HOST =
  /^((?:[\p{L}\p{N}-]{1,63}\.){1,10}(\p{L}{2,24}|xn--[\w-]+)|\d{1,3}(?:\.\d{1,3}){3}|\[[\da-f]*:[\da-f:.]+\])\.?(?::\d{1,5})?(?:[/?#]\S*)?$/iu
/** A longer text is no list of recipients. */
const MAX_WHOLE = 20_000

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
    const isInPlace = isAfterSlashes && !FILE_ENDING.test(ending ?? '')
    if (isLikely || (hasTopLevel(host) && (isAddress || isUrl || isInPlace)))
      add('host', toHost(host) ?? host)
  }
  for (const { 0: token, 1: label = '' } of findAll(text, TOKEN))
    if (/^(?:EMAIL|IBAN|PHONE|IP|URL)$/.test(label)) add('value', token)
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

export function findPhones(text: string): Target[] {
  return [...findAll(toVisible(text), PHONE)]
    .map(([number]) => number.replace(/^00|\(0\)|[^+\d]/g, (cut) => (cut === '00' ? '+' : '')))
    .filter(({ length }) => length >= 7 && length <= 16)
    .map((value) => ({ kind: 'phone', value }))
}

/** The keys under which a text may have named `target`. A user may write a number without its country's code. */
export function listSpellings({ kind, value }: Target): string[] {
  const national = [2, 3, 4].flatMap((at) => [value.slice(at), `0${value.slice(at)}`])
  const others =
    kind !== 'phone' ? [] : value[0] === '+' ? [value.slice(1), ...national] : [`+${value}`]
  return [value, ...others].map((each) => `${kind} ${each}`)
}

/** The keys of all targets that a text names. */
export function listNamed(text: string): string[] {
  return [...findTargets(text, true), ...findPhones(text)].map(
    ({ kind, value }) => `${kind} ${value}`,
  )
}

/** Whether all of `text` is a host or an IP address, with any port and path. With `mayBeFile`, `run.sh` is none. */
export function isBareHost(text: string, mayBeFile: boolean): boolean {
  const [, host, ending = ''] = WHOLE_HOST.exec(text) ?? []
  if (!host) return false
  if (!ending) return toHost(host) !== undefined
  return isPublic(host) && !(mayBeFile && FILE_ENDING.test(ending))
}

/** The targets of a text that is nothing else: an address or a list of them, an account, a URL or a host. */
export function readWhole(given: string, mayBeHost = true): Target[] {
  if (given.length > MAX_WHOLE && !URL_START.test(given)) return []
  const text = toVisible(given).trim()
  // A client reads past the line ends in a URL.
  if (URL_START.test(text)) return /^\S+ +\S+ /.test(text) ? [] : findTargets(text)
  if (mayBeHost && isBareHost(text, true)) return readHost(text)
  if (/^\+\(?\d[\d ().-]+$/.test(text) && !/^\+\d+\.\d+$/.test(text)) return findPhones(text)
  const items = withoutDisplayNames(text).split(/[,;\n]/)
  const isOne = (item: string) =>
    /^\s*(?:\S+@[^\s/]+|[a-z]{2}\d\d[a-z\d -]{10,40}|\[\w+\])?\s*$/i.test(item)
  return items.every(isOne) ? findTargets(text).filter(({ kind }) => kind !== 'host') : []
}

/** The host of an operand that is known to be an address, such as `user@host:path`. */
export function readHost(text: string): Target[] {
  const value = toHost(text.replace(/^[^@/]*@/, '').replace(/(?<=^[^[:]*|\]):.*/s, ''))
  return value ? [{ kind: 'host', value }] : []
}

/** Removes the names from `Name <address>`. Only the address decides where a mail goes. */
export function withoutDisplayNames(text: string): string {
  return text.includes('<')
    ? text.replace(
        /(?:"[^"]{0,200}"|[^,;<>"\n]{0,200})\s{0,9}<([^<>\s@]{1,64}@[^<>\s]{1,255}|\[\w+\])>/g,
        '$1',
      )
    : text
}

/** The host as a client would look it up. */
export function toHost(text: string): string | undefined {
  return URL.parse(`http://${text}`)?.hostname.replace(/^www\.|\.$/g, '')
}
