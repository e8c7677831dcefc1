/** What telemetry records of a rail's reason and evidence. */

import { types } from 'node:util'
import { COMMON } from '../detectors/echoes.js'
import { Quotable, REMOVED } from '../detectors/quotes.js'
import { peek } from '../util/peek.js'
import { collectEvidence, type Evidence, type Redact } from '../verdict/evidence.js'
import {
  allow,
  CAPTURED,
  type OutcomeDetails,
  QUOTES_NOTHING,
  type RailOutcome,
} from '../verdict/outcome.js'
import { explain } from '../verdict/reasons.js'
import { settings } from './settings.js'

export interface Said {
  readonly reason: string | undefined
  readonly evidence: Evidence
}

/** A key that a programmer wrote, as opposed to a match in a table of counts. */
const PLAIN_KEY = /^(?:(?:[a-z][a-zA-Z_]{0,39}\d{0,2}|\d{1,2})(?:\.|$))+$/
const MAX_STRINGS = 1000

/** As the rail gave them, for content capture. */
export function readAsSaid(outcome: RailOutcome): Said {
  const captured = (outcome as { [CAPTURED]?: OutcomeDetails })[CAPTURED]
  return read(captured ?? outcome, settings().redact)
}

/** Without what they quote of `checked`, which is a text or a check's arguments. */
export function readWithoutQuotes(outcome: RailOutcome, checked: unknown): Said {
  const { redact } = settings()
  if (QUOTES_NOTHING in outcome || outcome === allow()) return read(outcome, redact)
  let quotable: Quotable | undefined
  const scrub = (said: string) =>
    (quotable ??= new Quotable(listStrings(checked).join('\n'))).scrub(said)
  function clean(value: unknown): unknown {
    if (typeof value === 'string') {
      const kept = COMMON.has(value) ? value : scrub(value)
      if (kept === value) return value
      return !/[\p{L}\p{N}]/u.test(kept.replaceAll(REMOVED, '')) ? undefined : kept
    }
    const isLong = Number.isInteger(value) && Math.abs(value as number) >= 1e5
    return isLong && scrub(String(value)) !== String(value) ? undefined : value
  }
  const withoutQuotes: Redact = (key, given) => {
    const value = redact ? redact(key, given) : given
    if (!COMMON.has(key) && !PLAIN_KEY.test(key) && scrub(key) !== key) return undefined
    if (!Array.isArray(value)) return clean(value) as typeof value
    const items = value.map(clean).filter((item) => item !== undefined)
    return items.length > 0 ? (items as typeof value) : undefined
  }
  const { reason, metadata } = outcome
  return read(
    { reason: typeof reason === 'string' ? scrub(reason) : undefined, metadata },
    withoutQuotes,
  )
}

function read(details: OutcomeDetails, redact: Redact | undefined): Said {
  const evidence = collectEvidence(details.metadata, redact)
  // The reason is built from the redacted evidence, or it would give back what `redact` took out.
  return { reason: explain(details, evidence), evidence }
}

/** The strings in the application's value. It runs no getter. */
function listStrings(value: unknown): string[] {
  if (typeof value === 'string') return [value]
  const found = [value]
  for (const item of found) {
    if (typeof item !== 'object' || !item || ArrayBuffer.isView(item) || types.isProxy(item))
      continue
    for (const key of Object.keys(item).slice(0, Math.max(0, MAX_STRINGS - found.length)))
      found.push(peek(item, key))
  }
  return found.filter((item) => typeof item === 'string')
}
