/** A report: the counts of a period, by rail, conversation, user and group. */
import type { Status } from '../verdict/status.js'
import type { RoundTrip } from './round-trips.js'
import { listVerdicts } from './rows.js'
import { type Counts, compare, type RailCounts, Tally } from './tally.js'
import { type Bucket, Timeline } from './timeline.js'

export interface Party {
  readonly id: string
  roundTrips: number
  blocked: number
}

/** What `railtrace report --json` prints. */
export interface Report extends Counts {
  /** With `by`. `value` is `null` for the round trips that have none. */
  readonly groups?: (Counts & { readonly value: string | null })[]
  /** With `since`: what came before it. */
  readonly previous?: Counts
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
  readonly by: string | undefined
  readonly timeline: Timeline
  /** Each rail's blocks and errors, for each step of the timeline. */
  readonly trends: ReadonlyMap<RailCounts, number[]>
}

/** Round trips from before `since` are the previous period's. */
export function buildOverview(
  trips: Iterable<RoundTrip>,
  warnings: readonly string[],
  { by, since }: { by?: string | undefined; since?: number | undefined },
): Overview {
  const [current, previous, groups] = [new Tally(), new Tally(), new Map<string | null, Tally>()]
  const [conversations, users] = [new Map<string, Party>(), new Map<string, Party>()]
  const starts = { all: [] as number[], blocked: [] as number[], error: [] as number[] }
  const pairing = new Pairing()
  let orphans = 0

  for (const trip of trips) {
    const { status, start } = trip
    const verdicts = listVerdicts(trip.rows)
    if (since !== undefined && start < since) {
      previous.add(trip, verdicts)
      pairing.add(trip, [previous])
      continue
    }
    current.add(trip, verdicts)
    const tallies = [current]
    for (const [value, own] of by === undefined ? [] : toGroups(trip, verdicts, by)) {
      if (!groups.has(value)) groups.set(value, new Tally())
      tallies.push(groups.get(value) as Tally)
      tallies.at(-1)?.add(trip, own)
    }
    pairing.add(trip, tallies)
    orphans += Number(trip.lacksParent)
    starts.all.push(start)
    if (status === 'blocked' || status === 'error') starts[status].push(start)
    countParty(conversations, trip.conversationId, status)
    countParty(users, trip.userId, status)
  }

  const unpaired = pairing.settle(current)
  const timeline = new Timeline(starts.all)
  const grouped = [...groups].map(([value, tally]) => ({ value, ...tally.toCounts() }))
  const report: Report = {
    ...current.toCounts(),
    ...(by !== undefined && {
      groups: grouped.sort(
        (a, b) => b.roundTrips.total - a.roundTrips.total || compare(a.value ?? '', b.value ?? ''),
      ),
    }),
    ...(since !== undefined && { previous: previous.toCounts() }),
    conversations: rank(conversations),
    users: rank(users),
    unpaired: unpaired.sort((a, b) => compare(a.roundTripId, b.roundTripId)),
    timeline: timeline.toBuckets(starts),
    warnings: [...warnings, ...describeOrphans(orphans)],
  }
  const trends = new Map(current.hits.map(([rail, hits]) => [rail, timeline.count(hits)]))
  return { report, by, timeline, trends }
}

/** A version is a rail's, so a round trip is in the group of each of its rails. */
function toGroups({ group }: RoundTrip, verdicts: ReturnType<typeof listVerdicts>, by: string) {
  if (by !== 'version') return [[group ?? null, verdicts] as const]
  const versions = new Set(verdicts.map(({ ruling }) => ruling.version))
  return [...versions].map(
    (version) =>
      [version || null, verdicts.filter(({ ruling }) => ruling.version === version)] as const,
  )
}

/** A round trip lacks a direction only if its service and configuration check that direction elsewhere. */
class Pairing {
  readonly #checked = { input: new Set<string>(), output: new Set<string>() }
  readonly #oneSided: (Report['unpaired'][number] & { origin: string; tallies: Tally[] })[] = []

  add({ id, conversationId, missing, origin }: RoundTrip, tallies: Tally[]): void {
    if (origin.input) this.#checked.input.add(origin.key)
    if (origin.output) this.#checked.output.add(origin.key)
    if (missing)
      this.#oneSided.push({
        roundTripId: id,
        conversationId: conversationId ?? null,
        missing,
        origin: origin.key,
        tallies,
      })
  }

  /** Counts the unpaired round trips, and gives those of `listed`. */
  settle(listed: Tally): Report['unpaired'] {
    return this.#oneSided.flatMap(({ origin, tallies, ...trip }) => {
      if (!this.#checked[trip.missing].has(origin)) return []
      for (const tally of tallies) tally.addUnpaired()
      return tallies.includes(listed) ? trip : []
    })
  }
}

export function describeOrphans(count: number): string[] {
  if (count === 0) return []
  const subject = count === 1 ? '1 round trip has' : `${count} round trips have`
  return [`${subject} a parent span that is missing, so the status comes from the checks alone`]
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
