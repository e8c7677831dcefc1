/** Takes the checked text out of a service's answer. Services often send back what matched, in some form. */
import { JOINING_SCRIPTS } from '../util/text.js'

/** More values than evidence can hold are dropped unread. */
const MAX_VALUES = 256
const MAX_LENGTH = 1000

/** Words that name a finding or join a sentence. One of them in the text too says nothing about it. */
export const COMMON = new Set(
  `abuse action address allow block blocked card categories category code confidence contains content
  count credit data decision detected drugs email entities entity flagged found fraud from harassment
  harm harmful hate have high illegal injection jailbreak kind label labels language level low match
  medium model name number password personal phone policy probability profanity prompt reason result
  risk rule safe safety score scores secret self severity sexual spam speech text that the this threat
  threshold topic toxic toxicity type unsafe user version violence weapon weapons with word`.split(
    /\s+/,
  ),
)
const UNSPACED = new RegExp(`[${JOINING_SCRIPTS}]`, 'u')
/** What a partly masked or an encoded text looks like. */
const DISGUISED = /[*•●█@]|#{2}|x{3}|%[\da-f]{2}|(?=[a-z\d]{12})(?:[a-z]+\d|\d+[a-z])|[a-z]{25}/

export function normalize(text: string): string {
  return text
    .normalize('NFKD')
    .replace(/[\p{M}\p{Cf}]/gu, '')
    .toLowerCase()
}

/** `said` without each string, key and long number that could give away a part of `checked`. */
export function withoutEchoes<T>(said: T, checked: string): T | undefined {
  const text = normalize(checked)
  const letters = text.replace(/[^\p{L}\p{N}]/gu, '')
  let budget = MAX_VALUES

  function isEcho(value: string): boolean {
    const candidate = normalize(value)
    const words = candidate.match(/[\p{L}\p{N}]+/gu) ?? []
    if (value.length > MAX_LENGTH || DISGUISED.test(candidate)) return true
    if (candidate.trim() === text.trim()) return true
    // A phrase or a short value that stands in the text is a quote, whatever its words.
    const isQuote = words.length > 1 ? letters.includes(words.join('')) : text.includes(candidate)
    if (isQuote && candidate.length > 1 && !COMMON.has(candidate)) return true
    return words.some((word) => {
      if (UNSPACED.test(word))
        return [...word].some(
          (_, at, all) => at > 0 && letters.includes(`${all[at - 1]}${all[at]}`),
        )
      if (COMMON.has(word) || word.length < (/\d/.test(word) ? 3 : 4)) return false
      return letters.includes(word.slice(0, 7)) || letters.includes(word.slice(-7))
    })
  }

  function clean(value: unknown): unknown {
    if (budget-- <= 0) return undefined
    if (typeof value === 'string') return isEcho(value) ? undefined : value
    if (typeof value === 'number')
      return Math.abs(value) >= 1000 && isEcho(String(value)) ? undefined : value
    if (Array.isArray(value)) return value.map(clean).filter((item) => item !== undefined)
    if (typeof value !== 'object' || value === null) return value
    const entries = Object.entries(value)
      .slice(0, MAX_VALUES)
      .filter(([key]) => budget > 0 && !isEcho(key))
    return Object.fromEntries(
      entries.map(([key, item]) => [key, clean(item)]).filter(([, item]) => item !== undefined),
    )
  }
  return clean(said) as T | undefined
}
