/** A report: the counts of a period, by rail, conversation, user and group. */
import type { Status } from '../verdict/status.js'
import { type FlowCounts, FlowTally } from './flows.js'
import { checkRequired, type Required } from './required.js'
import type { RoundTrip, RoundTrips } from './round-trips.js'
import { listVerdicts } from './rows.js'
import { type Counts, compare, findSame, type RailCounts, type RailTimes, Tally } from './tally.js'
import { formatTime } from './text.js'
import { type Bucket, Timeline } from './timeline.js'

export interface Party {
  readonly id: string
  roundTrips: number
  blocked: number
}

export interface Group extends Counts {
  /** `null` for the round trips that have none. */
  readonly value: string | null
  readonly previous?: Counts | undefined
  /** With `previous`: the rail whose blocks rose most, if any rose. */
  readonly roseMost?: { name: string; type: string; before: number; now: number } | null
}

/** What `railtrace report --json` prints. */
export interface Report extends Counts {
  /** With `by`. */
  readonly groups?: Group[]
  /** With `since`: what came before it. */
  readonly previous?: Counts
  /** If `toolRail` has recorded any. */
  readonly flows?: FlowCounts[]
  /** With `require`. */
  readonly required?: Required[]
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
  /** If two periods are compared: their dates. */
  readonly periods: string | undefined
  readonly timeline: Timeline
  readonly times: ReadonlyMap<RailCounts, RailTimes>
  /** When the round trips began that a broken rail blocked, and those that one let through unchecked. */
  readonly broken: Readonly<Record<'failed' | 'failedOpen', number[]>>
}

interface Options {
  readonly by?: string | undefined
  readonly require?: readonly string[] | undefined
  /** When the previous period begins, when the current one does, and when that ends. */
  readonly compared?: readonly [number, number, number] | undefined
}

export function buildOverview(
  trips: RoundTrips,
  warnings: readonly string[],
  { by, require, compared }: Options,
): Overview {
  const since = compared?.[1]
  const whole = { now: new Tally(), before: new Tally() }
  const groups = new Map<string | null, typeof whole>()
  const [conversations, users] = [new Map<string, Party>(), new Map<string, Party>()]
  const starts = { all: [] as number[], blocked: [] as number[], error: [] as number[] }
  const broken: Overview['broken'] = { failed: [], failedOpen: [] }
  const pairing = new Pairing()
  const flowTally = new FlowTally()
  let orphans = 0

  for (const trip of trips) {
    const { status, start } = trip
    const verdicts = listVerdicts(trip.rows)
    const period = since !== undefined && start < since ? 'before' : 'now'
    const tallies = [whole[period]]
    whole[period].add(trip, verdicts, trip.tokens)
    for (const [value, own, tokens] of by === undefined ? [] : toGroups(trip, verdicts, by)) {
      const group = groups.get(value) ?? { now: new Tally(), before: new Tally() }
      groups.set(value, group)
      group[period].add(trip, own, tokens)
      tallies.push(group[period])
    }
    pairing.add(trip, tallies)
    if (period === 'before') continue
    flowTally.add(trip)
    if (trip.failed) broken.failed.push(start)
    else if (hasFailedOpen(trip)) broken.failedOpen.push(start)
    orphans += Number(trip.lacksParent)
    starts.all.push(start)
    if (status === 'blocked' || status === 'error') starts[status].push(start)
    countParty(conversations, trip.conversationId, status)
    countParty(users, trip.userId, status)
  }

  const unpaired = pairing.settle(whole.now)
  const timeline = new Timeline(starts.all)
  const grouped = [...groups].map(([value, { now, before }]): Group => {
    const group = { value, ...now.toCounts() }
    if (since === undefined) return group
    const previous = before.toCounts()
    return { ...group, previous, roseMost: findRise(group, previous) }
  })
  const isUnknown = grouped.length === 1 && grouped[0]?.value === null
  const flows = flowTally.list()
  const report: Report = {
    ...whole.now.toCounts(),
    ...(by !== undefined && {
      groups: grouped.sort(
        (a, b) => b.roundTrips.total - a.roundTrips.total || compare(a.value ?? '', b.value ?? ''),
      ),
    }),
    ...(since !== undefined && { previous: whole.before.toCounts() }),
    ...(require && { required: require.map((rail) => checkRequired(trips, rail, since)) }),
    ...(flows.length > 0 && { flows }),
    conversations: rank(conversations),
    users: rank(users),
    unpaired: unpaired.sort((a, b) => compare(a.roundTripId, b.roundTripId)),
    timeline: timeline.toBuckets(starts),
    warnings: [
      ...warnings,
      ...describeOrphans(orphans),
      ...(compared ? describeCover(trips.earliest, compared) : []),
      ...(isUnknown ? [describeUnknownKey(by, trips.otherLabels)] : []),
    ],
  }
  const [first, second, end] = compared?.map(formatTime) ?? []
  const periods = compared && `${first} to ${second}, against ${second} to ${end}`
  return { report, by, periods, timeline, times: whole.now.times, broken }
}

/** Traces that begin late in the earlier period make every count rise. */
function describeCover(earliest: number, [start, end]: NonNullable<Options['compared']>): string[] {
  const share = (end - earliest) / (end - start)
  if (share <= 0 || share >= 0.8) return []
  return [
    `the traces begin at ${formatTime(earliest)}, and cover only ${Math.round(100 * share)}% of the period before, ${formatTime(start)} to ${formatTime(end)}. Compare the shares, not the counts`,
  ]
}

function hasFailedOpen({ status, rows }: RoundTrip): boolean {
  const hasBroken = rows.some(
    ({ ruling }) =>
      ruling.verdict === 'error' && ruling.mode === 'enforce' && ruling.type !== 'model',
  )
  return hasBroken && status !== 'blocked'
}

function findRise({ rails }: Counts, previous: Counts): NonNullable<Group['roseMost']> | null {
  const rises = rails.map((rail) => ({
    name: rail.name,
    type: rail.type,
    before: findSame(previous, rail)?.stopped ?? 0,
    now: rail.stopped,
  }))
  const [top] = rises.sort((a, b) => b.now - b.before - (a.now - a.before))
  return top && top.now > top.before ? top : null
}

function describeUnknownKey(by: string | undefined, labels: ReadonlySet<string>): string {
  const known = labels.size > 0 ? `. The labels in these traces are ${[...labels].join(', ')}` : ''
  return `no round trip has a value for "${by}"${known}`
}

/** A version is a rail's, so a round trip is in the group of each of its rails. */
function toGroups(
  { group, tokens }: RoundTrip,
  verdicts: ReturnType<typeof listVerdicts>,
  by: string,
) {
  if (by !== 'version') return [[group ?? null, verdicts, tokens] as const]
  const versions = new Set(verdicts.map(({ ruling }) => ruling.version))
  return [...versions].map(
    (version) =>
      [
        version || null,
        verdicts.filter(({ ruling }) => ruling.version === version),
        tokens.filter(({ rail }) => rail.version === version),
      ] as const,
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
