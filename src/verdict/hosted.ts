import type { RailOutcome } from './outcome.js'

/** A check that a model's provider ran and reported with its answer. */
export interface HostedCheck {
  readonly name: string
  readonly type: 'input' | 'output'
  /** The provider, as the GenAI conventions name it. */
  readonly source: string
  /** `undefined` if the provider says that the check could not run. */
  readonly outcome: RailOutcome | undefined
  /** The call went on after this block, as when another model answered in place of one that refused. */
  readonly wentOn?: boolean
}

export function hasBlock(checks: readonly HostedCheck[]): boolean {
  return checks.some(({ outcome, wentOn }) => outcome?.decision === 'block' && !wentOn)
}

/** A provider's own name for a category or a level. Anything else could be text. */
export function asLabel(value: unknown): string | undefined {
  return typeof value === 'string' && /^[a-z][\w/-]{0,63}$/i.test(value) ? value : undefined
}
