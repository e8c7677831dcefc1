import type { Context } from '@opentelemetry/api'
import type { Field } from '../../content/field.js'
import type { KnownValues } from '../../content/known-values.js'
import type { RailOutcome, RailType } from '../../verdict/outcome.js'
import type { RailCallRecord } from '../../verdict/record.js'
import type { Engine } from '../engine.js'
import type { HiddenValues } from '../hidden-values.js'
import type { ConfiguredRail } from '../rail-groups.js'
import type { RailInput } from '../types.js'
import type { Answers } from './answers.js'
import type { RefusedTexts } from './refused.js'

/** What all the checks of one request share. */
export interface CallState {
  readonly engine: Engine
  readonly parent: Context
  readonly signal: AbortSignal
  readonly context: RailInput['context']
  /** Set if the engine has data rails for input or tools' results. */
  values: HiddenValues | undefined
  /** The secrets that have been masked so far, if a detector that calls a service will read the unmasked text. */
  readonly secrets: KnownValues | undefined
  /** Makes a block of each rewrite. */
  readonly blocksMasks?: boolean | undefined
  readonly onRecord: ((record: RailCallRecord) => void) | undefined
  /** Starts a monitor's work, and does not wait for it. */
  watch(rail: ConfiguredRail, type: RailType, work: () => Promise<void>): void
}

/** The further state that checks of input and of tools' results need. */
export interface RequestState extends CallState {
  /** The caller's key. What is remembered for one key is never used for another. */
  readonly apiKey: string
  readonly answers: Answers
  readonly refused: RefusedTexts
}

export interface Refused {
  readonly rail: string
  readonly outcome: RailOutcome
  /** What to answer with. */
  readonly refusal: string
}

export interface Block extends Refused {
  readonly field: Field
}
