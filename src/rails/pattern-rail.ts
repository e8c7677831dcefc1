import { z } from 'zod'
import { policyShape } from '../engine/options.js'
import type { Rail, RailInput, RailPolicy } from '../engine/types.js'
import { aFunction, aName, validate } from '../util/validate.js'
import { allow, block, transform } from '../verdict/outcome.js'
import { type Folded, fold, type Match, matchesOf, wordFinder } from './words.js'

/** The options of `patternRail`. */
export interface PatternRailOptions extends RailPolicy {
  name: string
  /** By label: regular expressions, which match as written, and whole words or phrases. */
  patterns: Readonly<Record<string, RegExp | string | readonly (RegExp | string)[]>>
  /** Masks instead of blocking. `true` writes the label, as in `[EMAIL]`. */
  mask?: boolean | string | ((label: string) => string) | undefined
}

const pattern = z.custom<RegExp | string>(
  (value) =>
    value instanceof RegExp || (typeof value === 'string' && fold(value).text.trim() !== ''),
  'expected a regular expression or a word',
)

const optionsSchema = z.strictObject({
  name: aName,
  patterns: z
    .record(
      aName,
      z.preprocess((value) => [value].flat(), z.array(pattern).min(1)),
    )
    .refine(
      (patterns) => Object.keys(patterns).length > 0,
      'expected at least one labelled pattern',
    ),
  mask: z.union([z.boolean(), z.string(), aFunction<(label: string) => string>()]).default(false),
  ...policyShape,
})

interface Finding {
  readonly label: string
  readonly match: Match
}

/**
 * A rail that blocks on, or masks, regular expressions and word lists. Its evidence is the labels
 * that matched and how often, never the match.
 */
export function patternRail(options: PatternRailOptions): Rail {
  const { patterns, mask, ...rail } = validate(optionsSchema, options, 'patternRail')
  const find = finderOf(patterns)
  const maskOf =
    typeof mask === 'function'
      ? mask
      : (label: string) => (mask === true ? `[${label.toUpperCase()}]` : String(mask))
  return {
    ...rail,
    rewrites: mask !== false,
    check(input) {
      const findings = find(searchable(input))
      if (findings.length === 0) return allow()
      const counts = new Map<string, number>()
      for (const { label } of findings) counts.set(label, (counts.get(label) ?? 0) + 1)
      const metadata = { labels: [...counts.keys()], counts: Object.fromEntries(counts) }
      return mask === false
        ? block({ metadata })
        : transform(masked(input.text, findings, maskOf), { metadata })
    },
  }
}

function finderOf(patterns: Record<string, (RegExp | string)[]>): (text: string) => Finding[] {
  const labels = Object.entries(patterns).map(([label, list]) => {
    const words = list.filter((item) => typeof item === 'string')
    const expressions = list
      .filter((item) => item instanceof RegExp)
      .map(({ source, flags }) => new RegExp(source, `${flags.replace(/[gy]/g, '')}g`))
    return { label, expressions, findWords: words.length > 0 ? wordFinder(words) : undefined }
  })
  return (text) => {
    let folded: Folded | undefined
    return labels.flatMap(({ label, expressions, findWords }) => {
      const matches = expressions.map((expression) => matchesOf(expression, text))
      if (findWords) {
        folded ??= fold(text)
        matches.push(findWords(folded))
      }
      return matches.flat().map((match) => ({ label, match }))
    })
  }
}

/** In JSON, `\n` before a word would read as part of it. Two spaces keep every offset the same. */
function searchable({ type, text }: RailInput): string {
  const json = type === 'tool_call' || (type === 'tool_result' && /^\s*[[{"]/.test(text))
  return json ? text.replace(/\\[\\bfnrt]/g, (found) => (found === '\\\\' ? found : '  ')) : text
}

/** Matches that overlap become one mask, so no part of either is left. */
function masked(
  text: string,
  findings: readonly Finding[],
  maskOf: (label: string) => string,
): string {
  let result = ''
  let done = 0
  for (const {
    label,
    match: [start, end],
  } of findings.toSorted((a, b) => a.match[0] - b.match[0])) {
    if (start >= done) result += text.slice(done, start) + maskOf(label)
    done = Math.max(done, end)
  }
  return result + text.slice(done)
}
