import { follow } from '../../util/abort.js'
import type { ConfiguredRail } from '../rail-groups.js'
import { runMonitor } from './run-monitor.js'
import { type RailsJob, type RailsResult, runRail } from './run-rail.js'
import type { CallState } from './state.js'

/**
 * Runs `rails` in their order, and adds what they decide to `result`. After a block only monitors
 * run. An abort is thrown. So is an error of railtrace's own, so that nothing passes unchecked.
 */
export async function runRails(
  state: CallState,
  job: RailsJob,
  rails: readonly ConfiguredRail[],
  result: RailsResult = { modified: false, block: undefined },
): Promise<RailsResult> {
  const together: ConfiguredRail[] = []
  for (const rail of rails) {
    if (rail.mode === 'monitor') {
      const isBlocked = result.block !== undefined
      state.watch(rail, job.type, () => runMonitor(state, job, rail, isBlocked))
    } else if (result.block) continue
    else if (
      state.engine.parallel &&
      !rail.rewrites &&
      !rail.detection?.guardsData &&
      job.select(rail).every(({ blocks }) => blocks)
    )
      together.push(rail)
    else await runRail(state, job, rail, result, state.signal)
  }

  if (together.length > 0) {
    const group = new AbortController()
    const unfollow = follow(group, state.signal)
    const runs = await Promise.allSettled(
      together.map(async (rail) => {
        await runRail(state, job, rail, result, group.signal)
        if (result.block) group.abort()
      }),
    )
    unfollow()
    for (const run of runs) if (run.status === 'rejected') throw run.reason
  }
  if (!result.block) state.signal.throwIfAborted()
  return result
}
