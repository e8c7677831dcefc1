/** What a rail's answer does to the field that it is about. */
import type { Field } from '../../content/field.js'
import { applyMasks, forEachEdit, type ToMask } from '../../content/masks.js'
import type { Vault } from '../../content/vault.js'
import { collectEvidence } from '../../verdict/evidence.js'
import { QUOTES_NOTHING, type RailOutcome } from '../../verdict/outcome.js'
import type { ConfiguredRail } from '../rail-groups.js'
import type { Hide } from '../types.js'
import type { FoundOutcome } from './details.js'
import type { CallState } from './state.js'

/** Stands where a text was that a rail keeps from the model. */
export const WITHHELD = '[removed by a guardrail]'

/** Applies a rail's rewrite to `field`. */
export function applyOutcome(
  field: Field,
  { detection }: ConfiguredRail,
  { text, found }: FoundOutcome,
  hide: Hide | undefined,
): void {
  if (!found || !detection || found.text !== text) field.set(text as string)
  else {
    const masks = [
      ...(field.masks ?? []),
      { findings: found.findings, toMask: detection.toMask(hide) },
    ]
    field.set(
      text ?? applyMasks(field.masks ? field.original.text : field.text, masks),
      field.masks && masks,
    )
  }
}

/**
 * Takes out of `field` what a rail objected to: a data rail's findings, else the text. `outcome` is
 * `undefined` if the rail broke. Returns `false` if the request cannot go on without that text.
 */
export async function withhold(
  field: Field,
  rail: ConfiguredRail,
  outcome: FoundOutcome | undefined,
  hide: Hide | undefined,
  objects: (part: Field) => Promise<boolean>,
): Promise<boolean> {
  if (outcome?.found && rail.detection?.guardsData) applyOutcome(field, rail, outcome, hide)
  else if (field.isSetting) return false
  // A user's name may have no spaces, and a tool's arguments have to be JSON.
  else if (field.kind !== 'said') field.replace(field.kind === 'call' ? '{}' : '[removed]')
  else {
    // A message may hold the project's instructions beside the words that were refused.
    const parts = outcome && field.parts.length > 1 ? field.toParts() : []
    const isObjected: boolean[] = []
    for (const part of parts) isObjected.push(await objects(part))
    field.replace(WITHHELD, isObjected.includes(true) ? isObjected : undefined)
  }
  return true
}

/** `outcome` for telemetry, with tokens in the place of the values that its rail was shown. */
export function hideValues(outcome: RailOutcome, vault: Vault): RailOutcome {
  if (QUOTES_NOTHING in outcome) return outcome
  const hide = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(hide) : typeof value === 'string' ? vault.hide(value) : value
  const { entries } = collectEvidence(outcome.metadata, (_, value) => hide(value) as never)
  const metadata = Object.fromEntries(entries.map(([key, value]) => [hide(key), value]))
  return {
    decision: outcome.decision,
    failed: false,
    reason: hide(outcome.reason) as string,
    metadata,
  }
}

/** Notes the secrets that `outcome` masks. Call it before the outcome is applied to `field`. */
export function noteSecrets(
  { secrets }: CallState,
  field: Field,
  outcome: FoundOutcome | undefined,
): void {
  if (!secrets || !outcome?.found) return
  const toMask: ToMask = (_, readValue) => {
    secrets.add(readValue())
    return ''
  }
  forEachEdit(
    field.masks ? field.original.text : field.text,
    [{ findings: outcome.found.findings, toMask }],
    () => {},
  )
}
