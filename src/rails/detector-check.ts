/** What every detector's rail does with its findings. */
import { z } from 'zod'
import { findEdits } from '../content/edits.js'
import { JSON_START } from '../content/json-text.js'
import { Masks, type ToMask } from '../content/masks.js'
import { type Detector, type OnFound, search, searchParts } from '../content/search.js'
import type { CheckInput } from '../engine/checks/run-check.js'
import { type DetectorTraits, detectors } from '../engine/detectors.js'
import { policyShape } from '../engine/options.js'
import type { Rail, RailPolicy } from '../engine/types.js'
import { aFunction } from '../util/validate.js'
import { allow, block, quotingNothing, type RailOutcome, transform } from '../verdict/outcome.js'
import { deriveVersion } from './version.js'

/** What a rail does with what it finds. */
export interface FindingOptions extends RailPolicy {
  /** Masks instead of blocking. `true` writes the label, as in `[EMAIL]`. */
  mask?: boolean | string | ((label: string) => string) | undefined
  /** Numbers the masks of a request, as in `[EMAIL_1]`, and puts the values back into its reply. */
  restore?: boolean | undefined
  /** Values to leave alone, in any letter case and spacing. */
  allow?: readonly string[] | undefined
}

export const findingShape = {
  mask: z.union([z.boolean(), z.string(), aFunction<(label: string) => string>()]).optional(),
  restore: z.boolean().optional(),
  allow: z.array(z.string()).optional(),
  ...policyShape,
}

/** `read` hands a detector all that the check will hand it. One that needs time to answer gives a promise. */
export type Prepare = (
  input: CheckInput,
  read: (detector: Detector) => void,
) => Detector | Promise<Detector>

/**
 * `own` is what else the rail's verdicts depend on. The evidence has `labels` in their order.
 * `isLocal` says that its detector calls none of the user's code.
 */
export function createDetectorRail(
  { mask, restore = false, allow: allowed, ...rail }: FindingOptions & { name: string },
  prepare: Prepare,
  {
    own,
    labels = [],
    isLocal,
    ...traits
  }: Omit<DetectorTraits, 'restores' | 'hide'> & {
    own: unknown
    labels?: readonly string[]
    isLocal?: boolean
  },
): Rail {
  if (restore && (mask ?? true) !== true)
    throw new TypeError(
      `railtrace: ${rail.name}: restore numbers its own masks, so mask can only be true`,
    )
  const masks = restore || (mask ?? false) !== false
  const spared = allowed?.length ? new Set(allowed.map(toComparable)) : undefined

  function maskOf(label: string, { vault }: CheckInput): ToMask {
    if (restore && vault) return (readValue) => vault.toToken(label, readValue())
    if (typeof mask === 'function') return () => mask(label)
    return () => (typeof mask === 'string' ? mask : `[${label.toUpperCase()}]`)
  }

  function decide(detector: Detector, input: CheckInput): RailOutcome {
    const counts = new Map<string, number>()
    const kinds = new Map<string, ToMask>()
    let made: Masks | undefined
    for (const { text, earlier, isMasked } of listReadings(input, masks)) {
      read(
        spared ? sparing(detector, spared) : detector,
        text,
        input,
        (label, start, end, place) => {
          if (isMasked?.(start, end)) return
          counts.set(label, (counts.get(label) ?? 0) + 1)
          if (!masks) return
          if (!kinds.has(label)) kinds.set(label, maskOf(label, input))
          // A tool expects a number where one was. The mask then breaks the JSON, which fails closed.
          const where = input.type === 'tool_call' ? { depth: place.depth } : place
          ;(made ??= new Masks(text, earlier)).add(kinds.get(label) as ToMask, start, end, where)
        },
      )
      if (counts.size > 0) break
    }
    if (counts.size === 0) return allow()
    const found = [...counts].sort(([a], [b]) => labels.indexOf(a) - labels.indexOf(b))
    const metadata = { labels: found.map(([label]) => label), counts: Object.fromEntries(found) }
    if (!made) return quotingNothing(block({ metadata }))
    return Object.defineProperty(quotingNothing(transform(made.apply(), { metadata })), 'masks', {
      value: made,
    })
  }

  function check(input: CheckInput) {
    const ready = prepare(input, (detector) => {
      for (const { text } of listReadings(input, masks)) read(detector, text, input, () => {})
    })
    return ready instanceof Promise
      ? ready.then((detector) => decide(detector, input))
      : decide(ready, input)
  }
  async function hide(text: string): Promise<string> {
    const input = { text } as CheckInput
    const detector = await prepare(input, () => {})
    const hidden = new Masks(text)
    const kinds = new Map<string, ToMask>()
    read(spared ? sparing(detector, spared) : detector, text, input, (label, ...where) => {
      if (!kinds.has(label)) kinds.set(label, maskOf(label, input))
      hidden.add(kinds.get(label) as ToMask, ...where)
    })
    return hidden.apply()
  }
  detectors().set(check, {
    ...traits,
    guardsData: masks || traits.guardsData,
    hide: isLocal ? hide : undefined,
    restores: restore,
  })
  return {
    ...rail,
    version: rail.version ?? deriveVersion([own, mask, restore, allowed]),
    rewrites: masks,
    check,
  }
}

interface Reading {
  readonly text: string
  readonly earlier?: Masks | undefined
  /** A finding that other rails have masked whole is no reason to block. */
  isMasked?(start: number, end: number): boolean
}

/** After a rail that is no detector, a mask can only go on that rail's text, and a blocker reads both. */
function listReadings({ text, origin }: CheckInput, masks: boolean): Reading[] {
  if (origin?.rewritten !== text || (masks && !origin.masks)) return [{ text }]
  const { original, masks: earlier } = origin
  if (masks) return [{ text: original, earlier }]
  const changed = earlier ?? new Masks(original)
  if (!earlier)
    for (const { start, end } of findEdits(original, text))
      changed.add(String, start, end, { depth: 0 })
  const first = {
    text: original,
    isMasked: (start: number, end: number) => changed.covers(start, end),
  }
  return earlier ? [first] : [first, { text }]
}

function read(
  detector: Detector,
  text: string,
  { json = JSON_START, parts }: CheckInput,
  onFound: OnFound,
): void {
  if (parts?.text === text) searchParts(detector, text, parts.starts, onFound)
  else search(detector, text, json, onFound)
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
