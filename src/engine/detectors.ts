import { shared } from '../util/shared.js'
import type { Rail } from './types.js'

/** The checks that only look for matches in a text. */
export const detectors = shared('detectors', () => new WeakSet<Rail['check']>())

export function isDetector(check: Rail['check']): boolean {
  return detectors().has(check)
}
