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
