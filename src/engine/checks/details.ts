/**
 * Extra data that the engine and the built-in rails exchange during a check. It is kept on the OpenTelemetry
 * context and not in the rail's input. So it survives a wrapper around the rail, and an `httpRail` cannot post it
 * by mistake.
 */
import { type Context, context, createContextKey } from '@opentelemetry/api'
import type { Original } from '../../content/field.js'
import type { Findings } from '../../content/findings.js'
import type { JsonState } from '../../content/json-text.js'
import type { KnownValues } from '../../content/known-values.js'
import type { Mask } from '../../content/masks.js'
import type { Vault } from '../../content/vault.js'
import type { RailOutcome } from '../../verdict/outcome.js'
import type { RailCallRecord } from '../../verdict/record.js'
import type { Hide } from '../types.js'
import type { Vouching } from '../vouching.js'

const DETAILS = createContextKey('railtrace.check-details')

/** Where a text stands in a stream. */
export interface Window {
  readonly index: number
  /** The end of what has left, as the model wrote it. A finding can depend on it. */
  readonly before: string
  /** Where a reader of JSON stands at the start of `before`, or `null` if the text is no JSON. */
  readonly json: JsonState | null
  /** A finding that begins here or later may not hold once more text is there, so it does not block yet. */
  readonly settled: number
  /** How many characters at its end may hold a value that no data rail has found yet. No service gets them. */
  readonly unsure: number
}

export interface CheckDetails {
  readonly text: string
  /** Detectors read the text as it came, so that no mask hides a finding from another. */
  readonly original: Original
  /** What made `text` of `original`, if only detectors did. */
  readonly masks: readonly Mask[] | undefined
  readonly window?: Window | undefined
  /** Set while a request is checked. Only there can a finding become a token. */
  readonly hide?: Hide | undefined
  /** The secrets to blank in `original` before a detector's service gets it. */
  readonly secrets?: Pick<KnownValues, 'blank'> | undefined
  /** For a tool-call rail that gets the values: what the tokens in its `messages` stand for. */
  readonly tokens?: Pick<Vault, 'restoreInProse'> | undefined
  /** For a tool-call rail: what vouches for a target, beside its `messages`. */
  readonly vouching?: Pick<Vouching, 'has' | 'define' | 'asRead' | 'readings'> | undefined
  /** While a log is kept: where a rail that calls a model notes the call. */
  readonly record?: Partial<RailCallRecord> | undefined
}

/** A detector's outcome. */
export interface FoundOutcome extends RailOutcome {
  readonly found?: {
    /**
     * The offsets are in the original text if only masks have changed it. Otherwise they are in the text that the
     * rail got.
     */
    readonly findings: Findings
    /** The outcome's text as the detector made it, which tells whether a wrapper has changed it. */
    readonly text?: string | undefined
  }
}

/** The outcome with which `toolRail` asks about a target. */
export interface TargetOutcome extends RailOutcome {
  /** This has checked values, so it is never recorded. */
  readonly about?: {
    /** The sentence that a default refusal ends with. */
    readonly advice: string
    /** The hosts that a yes approves. */
    readonly hosts: readonly string[]
    /** Whether the rail would still ask if those hosts were approved. */
    readonly hasMore: boolean
  }
}

/** A socket that a rail opens keeps this context alive, so call `clear` after the check to free the texts. */
export function withDetails(ctx: Context, details: CheckDetails) {
  const holder: { details: CheckDetails | undefined } = { details }
  return { context: ctx.setValue(DETAILS, holder), clear: () => void (holder.details = undefined) }
}

/** The details of the running check, if `text` is still the text that they are about. */
export function readDetails(text: string): CheckDetails {
  const { details } = (context.active().getValue(DETAILS) ?? {}) as { details?: CheckDetails }
  if (details?.text === text) return details
  return { ...details, text, original: { text }, masks: [], window: undefined }
}
