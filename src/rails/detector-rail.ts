import { z } from 'zod'
import type { Detector } from '../content/search.js'
import { findOpenRun, widen } from '../detectors/patterns.js'
import type { AnyContext, Rail, RailInput } from '../engine/types.js'
import { forEachAtOnce } from '../util/at-once.js'
import { aFunction, aName, validate } from '../util/validate.js'
import { Fault } from '../verdict/fault.js'
import {
  createDetectorRail,
  type FindingOptions,
  findingShape,
  type Prepare,
} from './detector-check.js'

/** A labelled range of a text. Offsets count as those of `String.slice` do. */
export interface Finding {
  label: string
  start: number
  end: number
}

/** The options of `detectorRail`. */
export interface DetectorRailOptions<Context = AnyContext> extends FindingOptions {
  name: string
  /** Gets a text, or each string of one that is JSON. */
  detect(
    text: string,
    input: RailInput<Context>,
  ): readonly Finding[] | PromiseLike<readonly Finding[]>
}

/** A JSON document can have thousands of strings, and a service behind `detect` gets each. */
const MAX_AT_ONCE = 8

const optionsSchema = z.strictObject({
  name: aName,
  detect: aFunction<DetectorRailOptions['detect']>(),
  ...findingShape,
})
const findingsSchema = z.array(z.object({ label: aName, start: z.int().min(0), end: z.int() }))

/**
 * A rail that blocks on, or masks, the ranges that your own function or a service finds. Its
 * evidence is the labels and how often each was found, never the text.
 *
 * @example
 * detectorRail({ name: 'names', mask: true, detect: (text) => findNames(text) })
 */
export function detectorRail<Context = AnyContext>(
  options: DetectorRailOptions<Context>,
): Rail<Context> {
  const { detect, ...rest } = validate(optionsSchema, options, 'detectorRail')

  const prepare: Prepare = async (input, read) => {
    const findings = new Map<string, readonly Finding[]>()
    read({ find: (text) => text.trim() && findings.set(text, []) })
    await forEachAtOnce([...findings.keys()], MAX_AT_ONCE, async (text) => {
      input.signal?.throwIfAborted()
      findings.set(text, toFindings(await detect(text, input), text))
    })
    const find: Detector['find'] = (text, onMatch) => {
      for (const { label, start, end } of findings.get(text) ?? [])
        if (start < end) onMatch(label, ...widen(text, start, end))
    }
    return { find }
  }
  return createDetectorRail(rest, prepare, { own: detect, findOpen: findOpenRun })
}

function toFindings(returned: unknown, text: string): Finding[] {
  const { data } = findingsSchema.safeParse(returned)
  if (data?.every(({ start, end }) => start <= end && end <= text.length)) return data
  throw new Fault(
    'RailOutcomeError',
    'detect returned something other than a list of { label, start, end } within the text',
  )
}
