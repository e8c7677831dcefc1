import { z } from 'zod'
import { JSON_START } from '../content/json-text.js'
import type { CheckInput } from '../engine/checks/run-check.js'
import { detectors } from '../engine/detectors.js'
import { policyShape } from '../engine/options.js'
import type { Rail, RailPolicy } from '../engine/types.js'
import { aFunction, aName, validate } from '../util/validate.js'
import { allow, block, transform } from '../verdict/outcome.js'
import { Masks } from './masks.js'
import { createSearch } from './search.js'
import { fold } from './words.js'

/** The options of `patternRail`. */
export interface PatternRailOptions extends RailPolicy {
  name: string
  /** By label: regular expressions, which match as written, and whole words or phrases. */
  patterns: Readonly<Record<string, RegExp | string | readonly (RegExp | string)[]>>
  /** Masks instead of blocking. `true` writes the label, as in `[EMAIL]`. */
  mask?: boolean | string | ((label: string) => string) | undefined
}

const pattern = z.custom<RegExp | string>(
  (value) => value instanceof RegExp || (typeof value === 'string' && fold(value).trim() !== ''),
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

/**
 * A rail that blocks on, or masks, regular expressions and word lists. In JSON it matches each
 * string as decoded. Its evidence is the labels that matched and how often, never the match.
 *
 * @example
 * patternRail({ name: 'secrets', patterns: { api_key: /\bsk-[\w-]{8,}/, banned: ['top secret'] } })
 */
export function patternRail(options: PatternRailOptions): Rail {
  const { patterns, mask, ...rail } = validate(optionsSchema, options, 'patternRail')
  const labels = Object.keys(patterns)
  const search = createSearch(Object.values(patterns))
  const toMask = (label: string) =>
    typeof mask === 'function'
      ? mask(label)
      : mask === true
        ? `[${label.toUpperCase()}]`
        : String(mask)
  const made: Rail = {
    ...rail,
    rewrites: mask !== false,
    check(input: CheckInput) {
      const { text, type, json = JSON_START } = input
      const found: number[] = []
      const masks = mask === false ? undefined : new Masks(text)
      search(text, json, (label, start, end, place) => {
        found[label] = (found[label] ?? 0) + 1
        // A tool expects a number where one was. The mask then breaks the JSON, which fails closed.
        masks?.add(
          label,
          start,
          end,
          type === 'tool_call' ? { ...place, number: undefined } : place,
        )
      })
      if (found.length === 0) return allow()
      const counts = labels.flatMap((label, index) =>
        found[index] ? [[label, found[index]] as const] : [],
      )
      const metadata = {
        labels: counts.map(([label]) => label),
        counts: Object.fromEntries(counts),
      }
      if (!masks) return block({ metadata })
      return transform(
        masks.apply((label) => toMask(labels[label] as string)),
        { metadata },
      )
    },
  }
  detectors().add(made.check)
  return made
}
