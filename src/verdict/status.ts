/** How a round trip or a request ended, from the least grave to the gravest. */
export const STATUSES = ['passed', 'modified', 'cancelled', 'rejected', 'error', 'blocked'] as const
export type Status = (typeof STATUSES)[number]

/** The status of a round trip, given that of each thing which happened in it. */
export function deriveStatus(...parts: (Status | false | undefined)[]): Status {
  return STATUSES.findLast((status) => parts.includes(status)) ?? 'passed'
}

/** A rail's verdicts, from the least grave to the gravest. A cancelled check has none. */
export const VERDICTS = ['allow', 'transform', 'ask', 'block', 'error'] as const
export type Verdict = (typeof VERDICTS)[number]

/** A number that orders verdicts, and is -1 for anything else. */
export function gravity(verdict: string | undefined): number {
  return VERDICTS.indexOf(verdict as Verdict)
}

interface Judged {
  readonly name: string
  readonly type: string
  readonly mode?: string | undefined
}

export function isSameRail(a: Judged, b: Judged): boolean {
  return a.name === b.name && a.type === b.type && (a.mode === 'monitor') === (b.mode === 'monitor')
}

/** A rail's one verdict for a request. `check` is the first that had it, and `time` is that of all its checks. */
export interface RailVerdict<Check> {
  rail: Judged & { readonly version?: string | undefined }
  verdict: Verdict
  check: Check
  time: number
}

/**
 * Counts a check into `all`, where each rail has its gravest verdict. `isPassedOver` is set for a check of an earlier
 * turn that stopped nothing. Spans, metrics, log events and reports all go by this. Returns whether the check counts.
 */
export function countCheck<Check>(
  all: RailVerdict<Check>[],
  given: Omit<RailVerdict<Check>, 'verdict'> & { readonly verdict: string },
  isPassedOver: boolean,
): boolean {
  if (isPassedOver || gravity(given.verdict) < 0) return false
  const known = all.find(({ rail }) => isSameRail(rail, given.rail))
  if (!known) all.push({ ...given } as RailVerdict<Check>)
  else if (gravity(given.verdict) > gravity(known.verdict))
    Object.assign(known, given, { time: known.time + given.time })
  else known.time += given.time
  return true
}
