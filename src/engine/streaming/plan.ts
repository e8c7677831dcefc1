/** How an engine checks a streamed text. A rail gets windows only if they cannot change its verdict. */
import type { HoldBack } from '../../content/cuts.js'
import { type ConfiguredRail, type RailGroups, splitAtService } from '../rail-groups.js'

const CHUNK_SIZE = 200
const MAX_SIZE = 16_384
/** Windows start this small and double, so that the first words leave early. */
const FIRST_CHUNK_SIZE = 20

export interface StreamPlan extends HoldBack {
  /** The rails that get each window. */
  readonly windowed: readonly ConfiguredRail[]
  /** The monitors that get the whole text at its end, beside those. */
  readonly atEnd: readonly ConfiguredRail[]
  /** What the local rails need held back. It is set if they guard data, and a rail after them may call a service. */
  readonly local: HoldBack | undefined
  /** New text per check. With `Infinity`, every rail gets the whole text once. */
  readonly chunkSize: number
  /** How long a window may be when much text is waiting. */
  readonly maxSize: number
  /** How long the first window is. */
  readonly firstSize: number
  readonly firstChunkSize: number
}

export function planStreams(
  { all, enforces, dataRails }: RailGroups,
  given: { chunkSize?: number | undefined; contextSize: number },
): StreamPlan {
  const enforcing = all.filter(({ mode }) => mode === 'enforce')
  const reachOf = (rail: ConfiguredRail) => rail.contextSize ?? rail.detection?.reach
  const toHold = (rails: readonly ConfiguredRail[]): HoldBack => ({
    contextSize: Math.max(
      0,
      ...rails.map((rail) => rail.contextSize ?? Math.max(reachOf(rail) ?? 0, given.contextSize)),
    ),
    findOpen: (text) =>
      Math.min(
        text.length,
        ...rails.map(({ detection }) => detection?.findOpen?.(text) ?? text.length),
      ),
  })
  function toLocalHold(windowed: readonly ConfiguredRail[]) {
    const [local, rest] = splitAtService(windowed)
    const guards = local.some((rail) => dataRails.includes(rail))
    return guards && rest.length > 0 ? toHold(local) : undefined
  }
  const hold = toHold(enforces ? enforcing : all)
  if (
    given.chunkSize === undefined &&
    enforces &&
    enforcing.every((rail) => reachOf(rail) !== undefined)
  ) {
    const atEnd = all.filter(({ mode }) => mode === 'monitor')
    const local = toLocalHold(enforcing)
    const sizes = {
      chunkSize: CHUNK_SIZE,
      maxSize: MAX_SIZE,
      firstChunkSize: FIRST_CHUNK_SIZE,
      firstSize: hold.contextSize + (local?.contextSize ?? 0) + FIRST_CHUNK_SIZE,
    }
    return { ...hold, ...sizes, local, windowed: enforcing, atEnd }
  }
  const { chunkSize = Number.POSITIVE_INFINITY } = given
  return {
    ...hold,
    local: toLocalHold(all),
    windowed: all,
    atEnd: [],
    chunkSize,
    maxSize: 0,
    firstChunkSize: chunkSize,
    firstSize: chunkSize,
  }
}
