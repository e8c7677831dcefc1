/** How an engine checks a streamed text. A rail gets windows only if they cannot change its verdict. */
import type { HoldBack } from '../../content/cuts.js'
import type { ConfiguredRail, RailGroups } from '../rail-groups.js'

const CHUNK_SIZE = 200
const MAX_SIZE = 16_384
/** Windows start this small and double, so that the first words leave early. */
const FIRST_CHUNK_SIZE = 20

export interface StreamPlan extends HoldBack {
  /** The rails that get each window. */
  readonly windowed: readonly ConfiguredRail[]
  /** The monitors that get the whole text at its end, beside those. */
  readonly atEnd: readonly ConfiguredRail[]
  /** New text per check. With `Infinity`, every rail gets the whole text once. */
  readonly chunkSize: number
  /** How long a window may be when much text is waiting. */
  readonly maxSize: number
  /** How long the first window is. */
  readonly firstSize: number
  readonly firstChunkSize: number
}

export function planStreams(
  { all, enforces }: RailGroups,
  given: { chunkSize?: number | undefined; contextSize: number },
): StreamPlan {
  const enforcing = all.filter(({ mode }) => mode === 'enforce')
  const reachOf = (rail: ConfiguredRail) => rail.contextSize ?? rail.detection?.reach
  const holding = enforces ? enforcing : all
  const hold: HoldBack = {
    contextSize: Math.max(
      0,
      ...holding.map((rail) => rail.contextSize ?? Math.max(reachOf(rail) ?? 0, given.contextSize)),
    ),
    findOpen: (text) =>
      Math.min(
        text.length,
        ...holding.map(({ detection }) => detection?.findOpen?.(text) ?? text.length),
      ),
  }
  if (
    given.chunkSize === undefined &&
    enforces &&
    enforcing.every((rail) => reachOf(rail) !== undefined)
  ) {
    const atEnd = all.filter(({ mode }) => mode === 'monitor')
    const sizes = {
      chunkSize: CHUNK_SIZE,
      maxSize: MAX_SIZE,
      firstChunkSize: FIRST_CHUNK_SIZE,
      firstSize: hold.contextSize + FIRST_CHUNK_SIZE,
    }
    return { ...hold, ...sizes, windowed: enforcing, atEnd }
  }
  const { chunkSize = Number.POSITIVE_INFINITY } = given
  return {
    ...hold,
    windowed: all,
    atEnd: [],
    chunkSize,
    maxSize: 0,
    firstChunkSize: chunkSize,
    firstSize: chunkSize,
  }
}
