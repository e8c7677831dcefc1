import { z } from 'zod'
import type { Detector } from '../content/search.js'
import { findOpenRun, widen } from '../detectors/patterns.js'
import { readDetails } from '../engine/checks/details.js'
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
  /** Gets a text. Of JSON it gets the decoded strings, one to a line. */
  detect(
    text: string,
    input: RailInput<Context>,
  ): readonly Finding[] | PromiseLike<readonly Finding[]>
}

/** The strings of a JSON document go to `detect` together, about so many characters at a time. */
const BATCH_SIZE = 20_000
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
    const { secrets } = readDetails(input.text)
    const findings = new Map<string, Finding[]>()
    read({ find: (text) => text.trim() && findings.set(text, []) })
    await forEachAtOnce(toBatches(findings.keys()), MAX_AT_ONCE, async (texts) => {
      input.signal?.throwIfAborted()
      const joined = texts.join('\n')
      const found = toFindings(await detect(secrets?.blank(joined) ?? joined, input), joined).sort(
        (a, b) => b.start - a.start,
      )
      let from = 0
      let open: Finding[] = []
      for (const text of texts) {
        const to = from + text.length
        while (Number(found.at(-1)?.start) < to) open.push(found.pop() as Finding)
        const clip = ({ label, start, end }: Finding) => ({
          label,
          start: Math.max(start, from) - from,
          end: Math.min(end, to) - from,
        })
        findings.set(text, open.map(clip))
        from = to + 1
        open = open.filter(({ end }) => end > from)
      }
    })
    const find: Detector['find'] = (text, onMatch) => {
      for (const { label, start, end } of findings.get(text) ?? [])
        if (start < end) onMatch(label, ...widen(text, start, end))
    }
    return { find }
  }
  return createDetectorRail(rest, prepare, { own: detect, findOpen: findOpenRun })
}

function toBatches(texts: Iterable<string>): string[][] {
  const batches: string[][] = []
  let size = BATCH_SIZE
  for (const text of texts) {
    if (size + text.length > BATCH_SIZE) {
      batches.push([])
      size = 0
    }
    batches.at(-1)?.push(text)
    size += text.length + 1
  }
  return batches
}

function toFindings(returned: unknown, text: string): Finding[] {
  const { data } = findingsSchema.safeParse(returned)
  if (data?.every(({ start, end }) => start <= end && end <= text.length)) return data
  throw new Fault(
    'RailOutcomeError',
    'detect returned something other than a list of { label, start, end } within the text',
  )
}
