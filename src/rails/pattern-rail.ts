import { z } from 'zod'
import { findExponential, findReach, isQuadratic } from '../detectors/expressions.js'
import { createPatternDetector, findOpenRun, MAX_OPEN } from '../detectors/patterns.js'
import { limitTime } from '../detectors/time-limit.js'
import { fold } from '../detectors/words.js'
import type { Rail } from '../engine/types.js'
import { aName, MISREAD, validate } from '../util/validate.js'
import { createDetectorRail, type FindingOptions, findingShape } from './detector-check.js'

/** The options of `patternRail`. */
export interface PatternRailOptions extends FindingOptions {
  name: string
  /** By label: regular expressions, which match as written, and whole words or phrases. */
  patterns: Readonly<Record<string, RegExp | string | readonly (RegExp | string)[]>>
}

const pattern = z
  .custom<RegExp | string>(
    (value) => value instanceof RegExp || (typeof value === 'string' && fold(value).trim() !== ''),
    'expected a regular expression or a word',
  )
  .superRefine((value, ctx) => {
    if (String(value).includes('\ufffd')) ctx.addIssue(MISREAD)
    const part = value instanceof RegExp && findExponential(value)
    if (part)
      ctx.addIssue(
        `${part} can match one text in very many ways, so a short message could freeze the process. Leave it one way, as (\\w+\\.)*\\w+ does for (\\w+\\.?)+`,
      )
  })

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
  const all = Object.values(patterns).flat()
  const reach = all.reduce(
    (most: number, item) =>
      Math.max(most, item instanceof RegExp ? findReach(item) : fold(item).length + 1),
    0,
  )
  const repeatsGroup = all.some((item) => item instanceof RegExp && item.source.includes('){'))
  const detector = {
    ...createPatternDetector(patterns, !rest.restore && (rest.mask ?? false) === false),
    reach: reach <= MAX_OPEN ? reach : undefined,
    limit: reach > MAX_OPEN || repeatsGroup ? toTimeLimit(all) : undefined,
  }
  return createDetectorRail(rest, () => detector, {
    own: patterns,
    isLocal: true,
    labels: Object.keys(patterns),
    ...(reach <= MAX_OPEN ? { reach } : { findOpen: findOpenRun }),
  })
}

function toTimeLimit(patterns: readonly (RegExp | string)[]) {
  const isPlain = patterns.every((item) => !(item instanceof RegExp) || isQuadratic(item))
  return (length: number, search: () => void) => limitTime(length, search, isPlain)
}
