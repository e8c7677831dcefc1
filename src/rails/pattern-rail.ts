import { z } from 'zod'
import { JSON_START } from '../content/json-text.js'
import { search } from '../content/search.js'
import { createPatternDetector, findOpenRun } from '../detectors/patterns.js'
import { fold } from '../detectors/words.js'
import type { Rail } from '../engine/types.js'
import { aName, validate } from '../util/validate.js'
import { createDetectorRail, type FindingOptions, findingShape } from './detector-check.js'

/** The options of `patternRail`. */
export interface PatternRailOptions extends FindingOptions {
  name: string
  /** By label: regular expressions, which match as written, and whole words or phrases. */
  patterns: Readonly<Record<string, RegExp | string | readonly (RegExp | string)[]>>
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
  ...findingShape,
})

/**
 * A rail that blocks on, or masks, regular expressions and word lists. In JSON it matches each
 * string as decoded. Its evidence is the labels that matched and how often, never the match.
 *
 * @example
 * patternRail({ name: 'secrets', patterns: { api_key: /\bsk-[\w-]{8,}/, banned: ['top secret'] } })
 */
export function patternRail(options: PatternRailOptions): Rail {
  const { patterns, ...rest } = validate(optionsSchema, options, 'patternRail')
  const detector = createPatternDetector(patterns, !rest.restore && (rest.mask ?? false) === false)
  const hasExpression = Object.values(patterns)
    .flat()
    .some((item) => item instanceof RegExp)

  function findLonger(text: string, length: number): string[] {
    const found: string[] = []
    search(
      detector,
      text,
      JSON_START,
      (_, start, end) => end - start > length && found.push(text.slice(start, end)),
    )
    return found
  }
  return createDetectorRail(rest, () => detector, {
    own: patterns,
    isLocal: true,
    labels: Object.keys(patterns),
    ...(hasExpression && { findOpen: findOpenRun, findLonger }),
  })
}
