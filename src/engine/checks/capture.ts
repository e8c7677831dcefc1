import { RAIL_TYPES, type RailType, toDirection } from '../../verdict/outcome.js'
import type { Engine } from '../engine.js'
import { type ConfiguredRail, isSameRail } from '../rail-groups.js'

/**
 * The text that `rail` may record. Whatever the other data rails of its direction find is masked in it, also if
 * they block or only monitor. It is `undefined` if such a rail calls a service and has not run yet.
 */
export async function toCaptured(
  { rails }: Engine,
  type: RailType,
  rail: ConfiguredRail,
  text: string,
): Promise<string | undefined> {
  const { all } = rails[type]
  const dataRails = RAIL_TYPES.filter((each) => toDirection(each) === toDirection(type))
    .flatMap((each) => rails[each].all)
    .filter(
      (other) => other.detection?.guardsData && !other.isSecondRun && !isSameRail(other, rail),
    )
  let kept = text
  for (const other of dataRails) {
    const { hide } = other.detection ?? {}
    const at = all.indexOf(other)
    const hasMasked =
      other.mode === 'enforce' && other.rewrites && at >= 0 && at < all.indexOf(rail)
    if (hasMasked) continue
    if (hide) kept = await hide(kept)
    else if (at >= 0) return undefined
  }
  return kept
}
