import { isIPv4, isIPv6 } from 'node:net'
import { findAll, type OnRange, textBefore } from './matches.js'

const V4 = /(?<![A-Za-z\d_]|\d\.)\d{1,3}(?:\.\d{1,3}){3}(?![A-Za-z\d_]|\.\d)/g
const V6 =
  /(?<![\w:])(?:[\da-f]{0,4}:){2,8}(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{0,4})(?!\w|\.\d|:[\w:])|(?<=\b[g-z]\w{0,9}:|ip(?:v6)?:)(?:[\da-f]{1,4}:){2,7}(?::?[\da-f]{1,4}){1,6}(?![\w:])/gi
/** What stands before a version or a section that has four numbers. */
const VERSION =
  /(?:\b(?:[Vv]er(?:sion)?|VERSION|[Rr]elease|[Bb]uild|[Ff]irmware|[Ss]ection|[Cc]hapter|v)\W{0,4}(?:(?:is|to) )?|Version\W{0,4}|\b[A-Z]\w+\/|[a-z][=~^<>]=|§ ?)$/

/** Every machine has these: no address, loopback, link-local and multicast ones, and masks. */
const NOBODYS = /^(?:::ffff:)?(?:0|127|169\.254|22[4-9]|2[3-5]\d)\.|^[0:]+1?$|^ff0[\da-f]:/i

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
    if (isIPv4(found) && !NOBODYS.test(found) && !endsV6 && !VERSION.test(before))
      onRange(index, index + found.length)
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
