/** A report: the counts of a period, by rail, conversation, user and group. */
import { countFlows, type FlowCounts } from './flows.js'
import { checkRequired, type Required } from './required.js'
import type { RoundTrip } from './round-trips.js'
import { listVerdicts } from './rows.js'
import { type Counts, compare, findSame, type RailCounts, type RailTimes, Tally } from './tally.js'
import { formatTime } from './text.js'
import { type Bucket, type Run, Timeline } from './timeline.js'
import { Head, type Party, type Picked, type Traffic } from './traffic.js'

type Direction = 'input' | 'output'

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
  /** Present if `toolRail` has recorded any flow. */
  readonly flows?: FlowCounts[]
  /** Present with `--require`. */
  readonly required?: Required[]
  readonly conversations: Head<Party>
  readonly users: Head<Party>
  readonly unpaired: {
    roundTripId: string
    conversationId: string | null
    missing: Direction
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
  readonly broken: Readonly<Record<'failed' | 'failedOpen', Run[]>>
  readonly unpaired: Readonly<Record<Direction, Head<Picked>>>
  /** How many round trips had a question, and how many were blocked and have no conversation. */
  readonly totals: Readonly<Record<keyof typeof SAMPLED, number>>
}

/** The page shows the latest round trips that pass each of these tests. */
export const SAMPLED = {
  asking: ({ rows }: RoundTrip) => rows.some(({ ruling }) => ruling.verdict === 'ask'),
  loose: ({ conversationId, status }: RoundTrip) =>
    conversationId === undefined && status === 'blocked',
}

interface Options {
  /** How many conversations, users and round trips each list names. */
  readonly limit: number
  readonly by?: string | undefined
  readonly require?: readonly string[] | undefined
  /** When the previous period begins, when the current one does, and when that ends. */
  readonly compared?: readonly [number, number, number] | undefined
}

export async function buildOverview(
  traffic: Traffic,
  warnings: readonly string[],
  { by, require, compared, limit }: Options,
): Promise<Overview> {
  const since = compared?.[1] ?? 0
  const whole = { now: new Tally(), before: new Tally() }
  const runs = { all: [] as Run[], blocked: [] as Run[], error: [] as Run[] }
  const broken: Overview['broken'] = { failed: [], failedOpen: [] }
  const totals = { asking: 0, loose: 0 }
  const pairing = new Pairing()
  let [hasFlows, hasOrphans] = [false, false]

  for (const alike of await traffic.listByTime()) {
    const { trip, first, last, count } = alike
    const tally = first < since ? whole.before : whole.now
    tally.add(alike, listVerdicts(trip.rows), trip.tokens)
    pairing.add(trip, count, tally)
    if (first < since) continue
    const run = { first, last, count }
    runs.all.push(run)
    if (trip.status === 'blocked' || trip.status === 'error') runs[trip.status].push(run)
    if (trip.failed) broken.failed.push(run)
    else if (hasFailedOpen(trip)) broken.failedOpen.push(run)
    if (SAMPLED.asking(trip)) totals.asking += count
    if (SAMPLED.loose(trip)) totals.loose += count
    hasFlows ||= trip.flowChecks !== undefined
    hasOrphans ||= trip.lacksParent
  }

  const lacking = pairing.settle(whole.now)
  async function pickUnpaired(direction: Direction) {
    const test = (trip: RoundTrip) => trip.missing === direction && pairing.isUnpaired(trip)
    const total = lacking[direction]
    return new Head(total > 0 ? await traffic.pick(test, 'id', limit) : [], total)
  }
  const unpaired = { input: await pickUnpaired('input'), output: await pickUnpaired('output') }
  const timeline = new Timeline(runs.all)
  const all: Omit<Group, 'value'> = {
    ...whole.now.toCounts(),
    previous: compared && whole.before.toCounts(),
  }
  const groups = by === undefined ? undefined : countGroups(traffic, by, compared?.[1], pairing)
  const byValue = new Map(groups?.map((group) => [group.value, group]))
  for (const { isCurrent, group, rail, figures } of await traffic.measure()) {
    const own = group === undefined ? all : byValue.get(group)
    const period = isCurrent ? own : own?.previous
    Object.assign((period && findSame(period, rail)) ?? {}, figures)
  }
  const isUnknown = groups?.length === 1 && groups[0]?.value === null
  const required: Required[] = []
  for (const rail of require ?? [])
    required.push(await checkRequired(traffic, rail, { since, limit }))
  const report: Report = {
    roundTrips: all.roundTrips,
    rails: all.rails,
    ...(groups && { groups }),
    ...(all.previous && { previous: all.previous }),
    ...(require && { required }),
    ...(hasFlows && { flows: await countFlows(traffic) }),
    conversations: await traffic.rank('conversationId', limit),
    users: await traffic.rank('userId', limit),
    unpaired: (['input', 'output'] as const)
      .flatMap((missing) =>
        unpaired[missing].items.map(({ id, conversationId = null }) => ({
          roundTripId: id,
          conversationId,
          missing,
        })),
      )
      .sort((a, b) => compare(a.roundTripId, b.roundTripId)),
    timeline: timeline.toBuckets(runs),
    warnings: [
      ...warnings,
      ...(hasOrphans ? describeOrphans(await traffic.countOrphans()) : []),
      ...(compared ? describeCover(await traffic.findEarliest(), compared) : []),
      ...(isUnknown ? [describeUnknownKey(by, [...(await traffic.listLabels())])] : []),
    ],
  }
  const [first, second, end] = compared?.map(formatTime) ?? []
  const periods = compared && `${first} to ${second}, against ${second} to ${end}`
  return { report, by, periods, timeline, times: whole.now.times, broken, unpaired, totals }
}

/**
 * Counts each group, and gives the largest first. With `since`, each group also has the counts of the earlier period.
 */
function countGroups(
  traffic: Traffic,
  by: string,
  since: number | undefined,
  pairing: Pairing,
): Group[] {
  const groups = new Map<string | null, { now: Tally; before: Tally }>()
  for (const alike of traffic.listByGroup()) {
    const { trip, first, count } = alike
    for (const [value, verdicts, tokens] of toGroups(trip, listVerdicts(trip.rows), by)) {
      const group = groups.get(value) ?? { now: new Tally(), before: new Tally() }
      groups.set(value, group)
      const tally = first < (since ?? 0) ? group.before : group.now
      tally.add(alike, verdicts, tokens)
      if (pairing.isUnpaired(trip)) tally.addUnpaired(count)
    }
  }
  return [...groups]
    .map(([value, { now, before }]): Group => {
      const group = { value, ...now.toCounts() }
      if (since === undefined) return group
      const previous = before.toCounts()
      return { ...group, previous, roseMost: findRise(group, previous) }
    })
    .sort(
      (a, b) => b.roundTrips.total - a.roundTrips.total || compare(a.value ?? '', b.value ?? ''),
    )
}

/** Warns if the traces begin late in the earlier period, since every count then seems to rise. */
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

function describeUnknownKey(by: string | undefined, labels: string[]): string {
  const known =
    labels.length > 0 ? `. The labels in these traces are ${labels.sort().join(', ')}` : ''
  return `no round trip has a value for "${by}"${known}`
}

/** A version is a rail's, so a round trip is in the group of each of its rails. */
function toGroups(
  { group, tokens }: RoundTrip,
  verdicts: ReturnType<typeof listVerdicts>,
  by: string,
) {
  if (by !== 'version') return [[group ?? null, verdicts, tokens] as const]
  const versions = new Set([
    ...verdicts.map(({ ruling }) => ruling.version),
    ...tokens.map(({ rail }) => rail.version),
  ])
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
  readonly #oneSided: (Pick<RoundTrip, 'missing' | 'origin'> & { count: number; tally: Tally })[] =
    []

  add({ missing, origin }: RoundTrip, count: number, tally: Tally): void {
    if (origin.input) this.#checked.input.add(origin.key)
    if (origin.output) this.#checked.output.add(origin.key)
    if (missing) this.#oneSided.push({ missing, origin, count, tally })
  }

  /** Call it only after all round trips have been added. */
  isUnpaired({ missing, origin }: Pick<RoundTrip, 'missing' | 'origin'>): boolean {
    return missing !== undefined && this.#checked[missing].has(origin.key)
  }

  /** Adds the unpaired round trips to their tallies. Returns how many of those in `listed` lack each direction. */
  settle(listed: Tally): Record<Direction, number> {
    const lacking = { input: 0, output: 0 }
    for (const { missing, count, tally } of this.#oneSided.filter((each) =>
      this.isUnpaired(each),
    )) {
      tally.addUnpaired(count)
      if (missing && tally === listed) lacking[missing] += count
    }
    return lacking
  }
}

export function describeOrphans(count: number): string[] {
  if (count === 0) return []
  const subject = count === 1 ? '1 round trip has' : `${count} round trips have`
  return [`${subject} a parent span that is missing, so the status comes from the checks alone`]
}
