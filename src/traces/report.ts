/** Counts round trips. Every count here is of round trips, however many checks one had. */
import { gravity, type Status } from '../verdict/status.js'
import type { RoundTrip } from './round-trips.js'
import { type Finding, isSameRail } from './rows.js'
import { type Bucket, Timeline } from './timeline.js'

export interface RailCounts {
  readonly name: string
  readonly type: string
  readonly mode: Finding['mode']
  checked: number
  block: number
  transform: number
  error: number
  /** Of the time that the rail took in one round trip. */
  p50Ms: number
  p95Ms: number
}

export interface Party {
  readonly id: string
  roundTrips: number
  blocked: number
}

/** What `railtrace report --json` prints. */
export interface Report {
  readonly roundTrips: Record<'total' | Status | 'failed' | 'unpaired', number>
  readonly rails: RailCounts[]
  readonly conversations: Party[]
  readonly users: Party[]
  readonly unpaired: {
    roundTripId: string
    conversationId: string | null
    missing: 'input' | 'output'
  }[]
  readonly timeline: Bucket[]
  readonly warnings: string[]
}

/** A report, and what its text and its page show beside it. */
export interface Overview {
  readonly report: Report
  readonly timeline: Timeline
  /** Each rail's blocks and errors, for each step of the timeline. */
  readonly trends: ReadonlyMap<RailCounts, number[]>
}

export function buildOverview(trips: Iterable<RoundTrip>, warnings: readonly string[]): Overview {
  const roundTrips = {
    total: 0,
    passed: 0,
    modified: 0,
    blocked: 0,
    cancelled: 0,
    rejected: 0,
    error: 0,
    failed: 0,
    unpaired: 0,
  }
  const rails = new Map<string, { counts: RailCounts; micros: number[]; hits: number[] }>()
  const [conversations, users] = [new Map<string, Party>(), new Map<string, Party>()]
  const unpaired: Report['unpaired'] = []
  const starts = { all: [] as number[], blocked: [] as number[] }
  let orphans = 0

  for (const trip of trips) {
    const { status, start, missing } = trip
    roundTrips.total++
    roundTrips[status]++
    roundTrips.failed += Number(trip.failed)
    orphans += Number(trip.lacksParent)
    starts.all.push(start)
    if (status === 'blocked') starts.blocked.push(start)
    if (missing)
      roundTrips.unpaired = unpaired.push({
        roundTripId: trip.id,
        conversationId: trip.conversationId ?? null,
        missing,
      })
    countParty(conversations, trip.conversationId, status)
    countParty(users, trip.userId, status)
    for (const { finding, micros } of listVerdicts(trip)) {
      const { name, type, mode, verdict } = finding
      const key = `${type} ${mode} ${name}`
      const rail = rails.get(key) ?? {
        counts: {
          name,
          type,
          mode,
          checked: 0,
          block: 0,
          transform: 0,
          error: 0,
          p50Ms: 0,
          p95Ms: 0,
        },
        micros: [],
        hits: [],
      }
      rails.set(key, rail)
      rail.counts.checked = rail.micros.push(micros)
      if (verdict !== 'allow') rail.counts[verdict as 'block' | 'transform' | 'error']++
      if (verdict === 'block' || verdict === 'error') rail.hits.push(start)
    }
  }

  const timeline = new Timeline(starts.all)
  const trends = new Map<RailCounts, number[]>()
  for (const { counts, micros, hits } of rails.values()) {
    const sorted = Float64Array.from(micros).sort()
    const percentile = (share: number) =>
      (sorted[Math.ceil(share * sorted.length) - 1] as number) / 1000
    trends.set(
      Object.assign(counts, { p50Ms: percentile(0.5), p95Ms: percentile(0.95) }),
      timeline.count(hits),
    )
  }
  const report: Report = {
    roundTrips,
    rails: [...trends.keys()].sort(
      (a, b) =>
        b.block - a.block ||
        b.error - a.error ||
        b.transform - a.transform ||
        compare(a.name + a.type + a.mode, b.name + b.type + b.mode),
    ),
    conversations: rank(conversations),
    users: rank(users),
    unpaired: unpaired.sort((a, b) => compare(a.roundTripId, b.roundTripId)),
    timeline: timeline.toBuckets(starts.all, starts.blocked),
    warnings: [...warnings, ...describeOrphans(orphans)],
  }
  return { report, timeline, trends }
}

export function describeOrphans(count: number): string[] {
  if (count === 0) return []
  const subject = count === 1 ? '1 round trip has' : `${count} round trips have`
  return [`${subject} a parent span that is missing, so the status comes from the checks alone`]
}

/** Each rail's gravest verdict on the current turn, and the time of its checks there. */
function listVerdicts({ rows }: RoundTrip) {
  const verdicts: { finding: Finding; micros: number }[] = []
  for (const { finding, micros } of rows) {
    if (finding.type === 'model' || finding.target === 'earlier' || gravity(finding.verdict) < 0)
      continue
    const known = verdicts.find((other) => isSameRail(other.finding, finding))
    if (!known) verdicts.push({ finding, micros })
    else {
      known.micros += micros
      if (gravity(finding.verdict) > gravity(known.finding.verdict)) known.finding = finding
    }
  }
  return verdicts
}

function countParty(parties: Map<string, Party>, id: string | undefined, status: Status): void {
  if (id === undefined) return
  const party = parties.get(id) ?? { id, roundTrips: 0, blocked: 0 }
  party.roundTrips++
  party.blocked += Number(status === 'blocked')
  parties.set(id, party)
}

function rank(parties: Map<string, Party>): Party[] {
  return [...parties.values()].sort(
    (a, b) => b.blocked - a.blocked || b.roundTrips - a.roundTrips || compare(a.id, b.id),
  )
}

function compare(a: string, b: string): number {
  return a < b ? -1 : Number(a > b)
}
