import { isIPv4, isIPv6 } from 'node:net'
import { findAll, type OnRange, textBefore } from './matches.js'

const V4 = /(?<![A-Za-z\d_]|\d\.)\d{1,3}(?:\.\d{1,3}){3}(?![A-Za-z\d_]|\.\d)/g
const V6 =
  /(?<![\w:])(?:[\da-f]{0,4}:){2,8}(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{0,4})(?!\w|\.\d|:[\w:])|(?<=\b[g-z]\w{0,9}:|ip(?:v6)?:)(?:[\da-f]{1,4}:){2,7}(?::?[\da-f]{1,4}){1,6}(?![\w:])/gi
/** What stands before a version or a section that has four numbers. */
const VERSION =
  /(?:\b(?:[Vv]er(?:sion)?|VERSION|[Rr]elease|[Bb]uild|[Ff]irmware|[Ss]ection|[Cc]hapter|v)\W{0,4}(?:(?:is|to) )?|Version\W{0,4}|\b[A-Z]\w+\/|[a-z][=~^<>]=|§ ?)$/

/** Addresses that identify nobody: private, loopback, link-local, multicast and unassigned ones, and network masks. */
const NOBODYS =
  /^(?:::ffff:)?(?:0|10|127|169\.254|172\.(?:1[6-9]|2\d|3[01])|192\.168|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7])|22[4-9]|2[3-5]\d)\.|^[0:]+1?$|^::(?!ffff:)[\da-f:]*$|^(?:f[cd][\da-f]{2}|fe80|ff0[\da-f]):/i
/** A version's numbers are small, and one of the first three is 0. Hardly any address is so. */
const LIKE_VERSION = /^(?=.*\.0\.)(?:[12]?\d\.){3}[12]?\d$/
const ADDRESS_CUE =
  /(?:\bip(?:v4)?|addr(?:ess)?|host|server|client|from|\bto|\bat|ping|ssh|curl|:\/\/|@)\W{0,4}(?:is )?$/i

export function identifiesNobody(address: string): boolean {
  return NOBODYS.test(address)
}

/** Whether four numbers follow a package's name, or are joined into a file's. */
function isVersion(found: string, before: string, after: string): boolean {
  if (VERSION.test(before)) return true
  if (ADDRESS_CUE.test(before) || /^:\d/.test(after)) return false
  const isJoined = /[A-Za-z]\w*[-~]$/.test(before) && /^\d\d?\.\d\d?\./.test(found)
  return isJoined || (LIKE_VERSION.test(found) && /[A-Za-z]\w*\W{1,24}$/.test(before))
}

export function findIps(text: string, onRange: OnRange): void {
  if (text.includes('::') || /(?::[\da-f]{1,4}){6}/i.test(text)) {
    for (const { index, 0: found } of findAll(text, V6))
      if (
        isIPv6(found) &&
        !NOBODYS.test(found) &&
        !isCode(found, text.slice(Math.max(0, index - 2), index))
      )
        onRange(index, index + found.length)
  }
  for (const { index, 0: found } of findAll(text, V4)) {
    const before = textBefore(text, index)
    const endsV6 = /::(?:[\da-f]{1,4}:){0,5}$/i.test(before)
    const end = index + found.length
    if (!isIPv4(found) || NOBODYS.test(found) || endsV6) continue
    if (!isVersion(found, before, text.slice(end, end + 2))) onRange(index, end)
  }
}

/** A scope such as `Face::add`, a slice such as `a[::2]`, or a key's fingerprint. */
function isCode(found: string, before: string): boolean {
  return (
    !/\d/.test(found) ||
    (/^(?:[\w)\]]\[|, ?)$/.test(before) && /^\d{0,3}::\d{0,3}$/.test(found)) ||
    /^(?:\w\w:){7}\w\w$/.test(found)
  )
}
