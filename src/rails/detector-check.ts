/** What every detector's rail does with its findings. */
import { z } from 'zod'
import { findEdits } from '../content/edits.js'
import type { Original } from '../content/field.js'
import { Findings } from '../content/findings.js'
import { JSON_START } from '../content/json-text.js'
import { applyMasks, type Mask, toCover } from '../content/masks.js'
import {
  type Detector,
  listSegments,
  type OnFound,
  search,
  searchAfter,
  shifting,
} from '../content/search.js'
import { SLICE, searchInSlices } from '../content/slices.js'
import { type CheckDetails, type FoundOutcome, readDetails } from '../engine/checks/details.js'
import { policyShape } from '../engine/options.js'
import type { Detection, Rail, RailInput, RailPolicy } from '../engine/types.js'
import { inTurns } from '../util/turns.js'
import { aFunction, aText } from '../util/validate.js'
import { allow, block, quotingNothing, transform } from '../verdict/outcome.js'
import { deriveVersion, toVersion } from './version.js'

/** What a rail does with what it finds. */
export interface FindingOptions extends RailPolicy {
  /** Masks instead of blocking. `true` writes the label, as in `[EMAIL]`. */
  mask?: boolean | string | ((label: string) => string) | undefined
  /** Hides each value behind a token, such as `[EMAIL_482913]`, and puts it back into the reply. */
  restore?: boolean | undefined
  /** Values to leave alone, in any letter case and spacing. */
  allow?: readonly string[] | undefined
}

export const findingShape = {
  mask: z.union([z.boolean(), z.string(), aFunction<(label: string) => string>()]).optional(),
  restore: z.boolean().optional(),
  allow: z.array(aText).optional(),
  ...policyShape,
}

/** `read` hands a detector all that the check will hand it. One that needs time to answer gives a promise. */
export type Prepare = (
  input: RailInput,
  read: (detector: Detector) => void,
) => Detector | Promise<Detector>

interface Traits
  extends Partial<
    Pick<Detection, 'guardsData' | 'findOpen' | 'reach' | 'labels' | 'findsSecrets'>
  > {
  /** What the rail's verdicts depend on, beside its options. */
  readonly own: unknown
  /** Whether its detector calls none of the user's code. */
  readonly isLocal?: boolean
}

export function createDetectorRail(
  { mask, restore = false, allow: allowed, ...rail }: FindingOptions & { name: string },
  prepare: Prepare,
  { own, isLocal, guardsData = false, ...traits }: Traits,
): Rail {
  if (restore && (mask ?? true) !== true)
    throw new TypeError(
      `railtrace: ${rail.name}: restore makes its own tokens, so mask can only be true`,
    )
  const { labels = [] } = traits
  const rewrites = restore || (mask ?? false) !== false
  const spared = allowed?.length ? new Set(allowed.map(toComparable)) : undefined

  const makesTokens = restore || !rewrites

  function toFixedMask(label: string): string {
    if (typeof mask === 'function') return mask(label)
    return typeof mask === 'string' ? mask : `[${label.toUpperCase()}]`
  }
  const toMask: Detection['toMask'] = (hide) => (label, readValue) =>
    hide
      ? hide(readValue(), {
          label,
          restores: restore,
          mask: makesTokens ? undefined : toFixedMask(label),
        })
      : toFixedMask(label)

  function* decide(found: Detector, input: RailInput, details: CheckDetails, masks: boolean) {
    const detector = spared ? sparing(found, spared) : found
    for (const { original, earlier, isMasked } of listReadings(details, masks)) {
      const findings = new Findings()
      const { window, text: given } = details
      // Another rail may have changed the window's length, so the unsettled part is measured from its end.
      const open = window && !masks ? details.original.text.length - window.settled : 0
      yield* read(detector, original, details, (label, start, end, nesting) => {
        // A tool expects a number where one was. The mask then breaks the JSON, which fails closed.
        const where = input.type === 'tool_call' ? { depth: nesting.depth } : nesting
        const isSettled = open === 0 || start < original.text.length - open
        if (isSettled && !isMasked?.(start, end)) findings.add(label, start, end, where)
      })
      if (findings.size === 0) continue
      const counts = [...findings.counts].sort(([a], [b]) => labels.indexOf(a) - labels.indexOf(b))
      const metadata = {
        labels: counts.map(([label]) => label),
        counts: Object.fromEntries(counts),
      }
      const text = masks
        ? applyMasks(original.text, [
            ...(earlier ?? []),
            { findings, toMask: toMask(details.hide) },
          ])
        : undefined
      const outcome = text === undefined ? block({ metadata }) : transform(text, { metadata })
      // After a rail that is no detector, findings in the original cannot be masked.
      const canMask = details.masks !== undefined || original.text === given
      return quotingNothing({
        ...outcome,
        ...(canMask && { found: { findings, text } }),
      } as FoundOutcome)
    }
    return allow()
  }

  function check(input: RailInput, masks = rewrites) {
    const details = readDetails(input.text)
    const ready = prepare(input, (detector) => {
      for (const { original } of listReadings(details, masks))
        Array.from(read(detector, original, details, () => {}))
    })
    const run = (detector: Detector) => inTurns(decide(detector, input, details, masks), input)
    return ready instanceof Promise ? ready.then(run) : run(ready)
  }
  const hide = async (text: string) => (await check({ text } as RailInput, true)).text ?? text
  const checkAsListed = (input: RailInput) => check(input)
  const digest = deriveVersion([own, mask, restore, allowed])
  return {
    ...rail,
    version: toVersion(rail, digest),
    rewrites,
    check: checkAsListed,
    detection: {
      check: checkAsListed,
      ...traits,
      digest,
      toMask,
      makesTokens,
      restores: restore,
      guardsData: rewrites || guardsData,
      hide: isLocal ? hide : undefined,
    },
  }
}

interface Reading {
  readonly original: Original
  /** The masks that are on that text already. */
  readonly earlier?: readonly Mask[] | undefined
  /** A finding that other rails have masked whole is no reason to block. */
  readonly isMasked?: ((start: number, end: number) => boolean) | undefined
}

/**
 * After a rewrite by a rail that is no detector, masks go on the rewritten text. A rail that blocks searches both
 * texts.
 */
function listReadings({ text, original, masks: earlier }: CheckDetails, masks: boolean): Reading[] {
  if (masks) return [earlier ? { original, earlier } : { original: { text } }]
  const { length } = original.text
  if (earlier) return [{ original, isMasked: earlier[0] && toCover(earlier, length) }]
  const findings = new Findings()
  for (const { start, end } of findEdits(original.text, text))
    findings.add('', start, end, { depth: 0 })
  const isMasked = toCover([{ findings, toMask: String }], length)
  return [{ original: { text } }, { original, isMasked }]
}

/** Yields between the slices of a long text. */
function* read(
  detector: Detector,
  { text, starts }: Original,
  { window }: CheckDetails,
  onFound: OnFound,
) {
  const { reach } = detector
  if (window && !starts) {
    searchAfter(detector, window.before, text, window.json, onFound)
    return
  }
  let unbroken = 0
  for (const [from, to] of starts ? listSegments(text, starts) : [[0, text.length] as const]) {
    const [segment, onOwn] = [text.slice(from, to), from > 0 ? shifting(from, onFound) : onFound]
    if (reach !== undefined && segment.length > SLICE)
      yield* searchInSlices(detector, segment, reach, onOwn)
    else search(detector, segment, JSON_START, onOwn)
    if (to - unbroken <= SLICE) continue
    unbroken = to
    yield
  }
}

function sparing(detector: Detector, spared: ReadonlySet<string>): Detector {
  const spare =
    (find: Detector['find']): Detector['find'] =>
    (text, onMatch) =>
      find(
        text,
        (label, start, end) =>
          spared.has(toComparable(text.slice(start, end))) || onMatch(label, start, end),
      )
  return {
    ...detector,
    find: spare(detector.find),
    findAcross: detector.findAcross && spare(detector.findAcross),
  }
}

function toComparable(value: string): string {
  const folded = value.normalize('NFKC').toLowerCase()
  return folded.replace(folded.includes('@') ? /\s/g : /[\s()-]/g, '')
}
