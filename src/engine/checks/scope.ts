import type { Context } from '@opentelemetry/api'
import type { Field } from '../../content/field.js'
import type { Prompt } from '../../content/prompt.js'
import type { RailOutcome, RailType } from '../../verdict/outcome.js'
import type { RailCallRecord } from '../../verdict/record.js'
import type { Engine } from '../engine.js'
import type { ConfiguredRail } from '../rail-groups.js'
import type { Restorer } from '../restorer.js'
import type { RailInput } from '../types.js'

/** What all the checks of one request share. */
export interface CheckScope {
  readonly engine: Engine
  readonly parent: Context
  readonly signal: AbortSignal
  readonly context: RailInput['context']
  readonly restorer: Restorer | undefined
  /** What the model is sent, as far as this call knows it. */
  request?: Partial<Pick<Prompt, 'fields' | 'hiddenHistory'>>
  /** Makes a block of each rewrite. */
  readonly blocksMasks?: boolean | undefined
  readonly onRecord: ((record: RailCallRecord) => void) | undefined
  /** Starts a monitor's work, and does not wait for it. */
  watch(rail: ConfiguredRail, type: RailType, work: () => Promise<void>): void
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
