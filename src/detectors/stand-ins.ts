/** Tells a secret from what code and documents have in its place. */

/** A variable, a template's slot, a mask, or a value that was cut short. */
const SLOT =
  /^(?:\$[A-Za-z_]+$|\$[A-Z_][A-Z_\d]*$|[$%#]?[({[<].*[)}\]>]s?$|%(?:\w+%|\d*[a-z]?|[A-Z_]+)$|[*•.#_-]+$)|\$[{(][\w .:-]+[)}]|^\W?\{\{|\{\{.{0,100}\}\}|\.\.\.|…|\*{3}/
const FILLER =
  /^(.)\1+$|x{8}|X{8}|0{16}|^[\w-]{0,12}[xX]{4}$|EXAMPLE|SAMPLE|[Yy]our[_-]?[a-zA-Z]{3}|YOUR[_-]|REDACTED|placeholder|(?:Here|HERE|[_-]here)$|^ENC[[(]/
/** One name or path, alone or in a slot; a range of characters; an address; a value that was cut short. */
const ORDERLY = /^[$#%]?[{(<]*[\w.:/~-]+(?:[})>]+s?|,)?$|ENV\[|\$\{\w+[:}]|a-z|:\/\/|\s|\.{3}|\*{3}/
const PART = /[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g
const SPEAKABLE = /^(?!.*(?:[aeiou]{4}|[^aeiouy]{5}|q[^ul]|[jvz][^aeiouy]))(?=.*[aeiouy]).{3,20}$/i
const SHORT_WORD =
  /^(?:[ai][dfnst]|[dgnt]o|o[fnr]|[bm]y|[mw]e|u[ips]|db|js|jwt|[st]s[hl]|tls|http|html|xml|sdk|c?str)s?$/i

const WITH_DEFAULT = /\$\{\w{1,64}(?::?[-=]|:)([^\s{}$?+][^\s{}]{3,255})\}/dy

/** If a variable such as `${NAME:-value}` begins at `at`: where its default is, which is a value as it stands. */
export function findDefault(text: string, at: number): [start: number, end: number] | undefined {
  WITH_DEFAULT.lastIndex = at
  return WITH_DEFAULT.exec(text)?.indices?.[1]
}

export function isPlaceholder(value: string): boolean {
  return SLOT.test(value) || FILLER.test(value)
}

/** Whether `value` is a generator's work. Its signs may then stand where those of code or of a slot would. */
export function isScrambled(value: string): boolean {
  if (value.length < 12 || ORDERLY.test(value) || FILLER.test(value)) return false
  const parts = value.slice(0, 200).match(PART) ?? []
  const hasBothCases = /[a-z]/.test(value) && /[A-Z]/.test(value)
  // Even abbreviations are longer than that, on average.
  return hasBothCases && parts.length > 4 && parts.join('').length < 2.3 * parts.length
}

/** Whether `value` is made of words, as a name is. A random one changes its case, and has digits, too often for that. */
export function isMadeOfWords(value: string): boolean {
  let [all, inWords, numbers, parts] = [0, 0, 0, 0]
  for (const part of value.slice(0, 200).match(PART) ?? []) {
    const isNumber = part.charCodeAt(0) < 65
    all += part.length
    parts++
    if (isNumber) numbers++
    else if (SPEAKABLE.test(part) || SHORT_WORD.test(part)) inWords += part.length
  }
  if (/^[\da-f-]+$/i.test(value) || numbers > 2) return false
  // Words that are joined by signs may have an abbreviation among them.
  const share = /^[a-z]+(?:[_.-][a-z]+){2,}$|^[A-Z]+(?:_[A-Z]+){2,}$/.test(value) ? 0.5 : 0.75
  return inWords >= share * all && all >= 3 * parts
}
