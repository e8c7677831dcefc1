/** What the engine and a detector's rail tell each other, beyond a check's input and outcome. */
import type { Masks } from '../content/masks.js'
import { shared } from '../util/shared.js'
import type { RailOutcome } from '../verdict/outcome.js'
import type { Rail } from './types.js'

export interface DetectorTraits {
  readonly restores: boolean
  /** Whether it is a data rail: one that keeps values from crossing. */
  readonly guardsData?: boolean | undefined
  /** Masks what the rail would find, and records nothing. A rail that may call a service has none. */
  readonly hide?: ((text: string) => Promise<string>) | undefined
  /** Where in a stream's window a match may have begun that has not ended. */
  readonly findOpen?: ((text: string) => number) | undefined
  /** For a rail that cannot know how long its matches are: the texts of those that are longer than `length`. */
  readonly findLonger?: ((text: string, length: number) => string[]) | undefined
}

/** By its check, so that a rail can be copied or renamed. */
export const detectors = shared('detectors', () => new WeakMap<Rail['check'], DetectorTraits>())

/** How a text came to be what a rail gets. Detectors read it as it came, so no mask hides a finding from another. */
export interface Origin {
  readonly original: string
  readonly rewritten: string
  /** Where the parts of a message begin in `original`, if it has several. */
  readonly parts: { readonly text: string; readonly starts: readonly number[] } | undefined
  /** What made the one of the other, if only detectors did. */
  readonly masks: Masks | undefined
}

/** The outcome of a detector that masks. */
export type MaskedOutcome = RailOutcome & { readonly masks?: Masks }
