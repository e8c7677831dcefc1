import { follow } from '../../util/abort.js'
import { checksRequests } from '../engine.js'
import type { ConfiguredRail } from '../rail-groups.js'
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
      state.watch(rail, job.type, async () => {
        if (job.ready && !checksRequests(state.engine)) await job.ready
        const tasks = job.select(rail).map((task) => ({ ...task, field: task.field.snapshot() }))
        const own = { ...job, messages: job.messages.slice(), select: () => tasks }
        await runRail(state, own, rail, { modified: false })
      })
    } else if (result.block) continue
    else if (
      state.engine.parallel &&
      !rail.rewrites &&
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
