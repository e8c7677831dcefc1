import { reportSkipped, runningMonitors } from '../telemetry/monitors.js'
import { startRailSpan } from '../telemetry/rail-span.js'
import type { SummarySpan } from '../telemetry/summary-span.js'
import type { Pending } from '../util/pending.js'
import type { RailType } from '../verdict/outcome.js'
import type { ConfiguredRail } from './rail-groups.js'

/** For each monitor. A check in flight holds its request's messages, and no queue bounds it. */
const MAX_IN_FLIGHT = 1000

/** Starts a monitor's work beside the request of `span`, and adds it to that request's `pending`. */
export function startMonitor(
  { name, version, running }: ConfiguredRail,
  type: RailType,
  work: () => Promise<void>,
  span: SummarySpan,
  pending: Pending,
): void {
  const check = { name, type, version, mode: 'monitor', byEngine: true } as const
  if (running.size >= MAX_IN_FLIGHT) {
    reportSkipped(check, MAX_IN_FLIGHT)
    return
  }
  const done = work()
    // Such as a message that rails cannot read.
    .catch((error) =>
      startRailSpan(check, span.context).end({ verdict: 'error', error, stop: false }),
    )
    .then(span.awaitMonitor())
  for (const each of [running, pending, runningMonitors()]) each.add(done)
}
