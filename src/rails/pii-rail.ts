import { z } from 'zod'
import { type Detector, throughMarkup } from '../content/search.js'
import { findCards } from '../detectors/card.js'
import { findEmails } from '../detectors/email.js'
import { findIbans } from '../detectors/iban.js'
import { findIps } from '../detectors/ip.js'
import { type FindRanges, toPlain } from '../detectors/matches.js'
import { findOpenRun } from '../detectors/patterns.js'
import { createPhoneFinder } from '../detectors/phone.js'
import { findSsns } from '../detectors/us-ssn.js'
import type { Rail } from '../engine/types.js'
import { aKeyword, aName, validate } from '../util/validate.js'
import { createDetectorRail, type FindingOptions, findingShape } from './detector-check.js'

/** Surest first: digits that one entity has claimed are not also another. */
const ENTITIES = ['email', 'iban', 'card', 'ip', 'us_ssn', 'phone'] as const
type Entity = (typeof ENTITIES)[number]

const SAMPLE = 'Phone +44 20 7946 0958, ａ@example.com, 4111111111111111, 192.0.2.1, ::2'

/** The options of `piiRail`. */
export interface PiiRailOptions extends FindingOptions {
  /** Default `pii`. */
  name?: string | undefined
  /** Default: all. */
  entities?: readonly Entity[] | undefined
  /** The countries whose phone numbers are found with no country code, such as `['GB', 'DE']`. */
  regions?: readonly string[] | undefined
}

const optionsSchema = z.strictObject({
  name: aName.default('pii'),
  entities: z
    .array(aKeyword(ENTITIES))
    .min(1, 'expected at least one entity')
    .default([...ENTITIES]),
  regions: z
    .array(
      z
        .string()
        .trim()
        .toUpperCase()
        .regex(/^[A-Z]{2}$/, 'expected a country code such as GB'),
    )
    .default([]),
  ...findingShape,
  // The longest IBAN, with its spaces.
  contextSize: z.int().min(0).default(50),
})

/**
 * A rail that blocks on, or masks, e-mail addresses, phone numbers, cards, IBANs, IP addresses and
 * US social security numbers. It finds no names or street addresses.
 *
 * @example
 * createRails({ input: [piiRail({ mask: true })] })
 */
export function piiRail(options: PiiRailOptions = {}): Rail {
  const { entities, regions, ...rest } = validate(optionsSchema, options, 'piiRail')
  const labels = ENTITIES.filter((entity) => entities.includes(entity))
  const detector = toDetector(
    labels,
    labels.includes('phone') ? createPhoneFinder(regions) : () => {},
  )
  // Expressions are compiled at their first use, which would hold up the first request.
  detector.find(SAMPLE, () => {})
  return createDetectorRail(rest, () => detector, {
    own: [labels, regions],
    labels,
    isLocal: true,
    guardsData: true,
    findOpen: findOpenRun,
  })
}

function toDetector(labels: readonly Entity[], phone: FindRanges): Detector {
  const finders = {
    email: findEmails,
    iban: findIbans,
    card: findCards,
    ip: findIps,
    us_ssn: findSsns,
    phone,
  }
  return {
    readsKeys: true,
    // The longest address.
    reach: 700,
    find: throughMarkup((typed, onMatch) => {
      const text = toPlain(typed)
      if (!/[\d@]/.test(text)) return
      let claimed: Uint8Array | undefined
      for (const label of labels) {
        finders[label](text, (start, end) => {
          claimed ??= new Uint8Array(text.length)
          if (claimed[start] && claimed[end - 1]) return
          claimed.fill(1, start, end)
          onMatch(label, start, end)
        })
      }
    }),
  }
}
