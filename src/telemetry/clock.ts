import type { HrTime } from '@opentelemetry/api'

/** A jump of the wall clock, or a suspended machine, shows as a drift past this. */
const MAX_DRIFT_MS = 10

let origin = performance.timeOrigin

/**
 * What to add to `performance.now()` for the time since the epoch. railtrace's spans all use this
 * one clock, because the SDK rounds each start to a millisecond, which puts them out of order.
 */
export function clockOrigin(now: number): number {
  const wall = Date.now()
  if (Math.abs(wall - origin - now) > MAX_DRIFT_MS) origin = wall - performance.now()
  return origin
}

/** Milliseconds since the epoch, cut to whole microseconds: Zipkin refuses a span with a finer time. */
export function toHrTime(ms: number): HrTime {
  const micros = Math.floor(ms * 1000)
  return [Math.floor(micros / 1e6), (micros % 1e6) * 1000]
}
