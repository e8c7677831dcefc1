import { Pending } from '../util/pending.js'
import { shared } from '../util/shared.js'
import { warnOnce } from '../util/terminal.js'
import type { RailIdentity } from './check.js'
import { currentInstruments, measure } from './metrics.js'
import { ATTR } from './names.js'

/** The checks of monitor rails that are under way in this process. A flush waits for them. */
export const runningMonitors = shared('monitors', () => new Pending())

export function reportSkipped({ name, type }: RailIdentity, limit: number): void {
  measure(currentInstruments(), ({ monitorSkips }) =>
    monitorSkips.add(1, { [ATTR.railName]: name, [ATTR.railType]: type }),
  )
  warnOnce(
    `the monitor "${name}" has ${limit} checks in flight, so further ones are skipped until those end. Give it a shorter timeoutMs`,
  )
}
