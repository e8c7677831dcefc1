/**
 * Round trips of one shape have the same kinds of span, and so count alike. ClickHouse counts the shapes. What a
 * shape means is read from the spans of one example, by the code that reads a file.
 */
import { ATTR } from '../../../telemetry/names.js'
import { type Options, type RoundTrip, RoundTrips } from '../../round-trips.js'
import { type Ruling, readFinding } from '../../rows.js'
import { toAttribute } from '../../slices.js'
import type { Alike } from '../../tally.js'
import type { ClickHouse } from './connection.js'
import { isNear, type Period, readRoundTrips } from './spans.js'
import { bind, type Sql, sql } from './sql.js'

export interface Selection extends Options, Period {
  readonly since: number
  readonly until: number
  /** The start of the current period, if it is compared with an earlier one. */
  readonly current: number
}

export interface Shapes {
  /** An example of each shape that meets the conditions. */
  readonly examples: Map<string, RoundTrip>
  /** What the examples' checks say, by their kinds. */
  readonly rulings: Map<string, Ruling>
  /** The counts, for each shape, period and group. */
  readonly runs: (Alike & { readonly shape: string })[]
  /** How many round trips have no example left in `otel_traces`. */
  readonly lost: number
}

/** Whether the values of a `--by` key are part of the shape. Users and labels have too many values for that. */
export function isInShape(key: string): boolean {
  return /^(?:model|service|config|version)$/.test(key)
}

/**
 * A query with one row for each round trip that began in the period. Its `slice` is `=` followed by the value of `by`,
 * if there is one.
 */
export function selectTrips({ where = [], by, ...period }: Selection): Sql {
  const conditions = where
    .filter(([key]) => !isInShape(key))
    .map(
      ([key, value]) =>
        sql`AND max(has(Slices.1, ${bind(`${toAttribute(key)}=${value}`, 'String')}))`,
    )
  const key = by === undefined || isInShape(by) ? undefined : bind(`${toAttribute(by)}=`, 'String')
  const ofKey = (values: Sql) =>
    sql`arrayFilter((value, slice) -> startsWith(slice, ${key ?? []}), ${values}, Slices.1)`
  const slice = key
    ? sql`substring(argMinArray(${ofKey(sql`Slices.1`)}, ${ofKey(sql`Slices.2`)}), length(${key}))`
    : sql`''`
  return sql`(
    SELECT Id AS id, min(Start) / 1e6 AS start, start >= ${bind(period.current, 'Float64')} AS isCurrent, ${slice} AS slice,
      max(Conversation) AS conversationId, max(User) AS userId, argMinMerge(FirstParent) AS parent,
      groupArrayArray(Spans) AS spans, groupArrayArray(Kinds) AS kinds, groupArrayArray(Micros) AS micros,
      groupArrayArray(InputTokens) AS inputTokens, groupArrayArray(OutputTokens) AS outputTokens,
      groupArrayArray(Seconds) AS seconds, arrayDistinct(groupArrayArray(Calls)) AS calls, groupArrayArray(Slices.1) AS slices,
      groupArrayArray(Asked) AS asked, groupArrayArray(AskedKinds) AS askedKinds,
      cityHash64(
        argMinMerge(FirstKind),
        arraySum(arrayDistinct(kinds)),
        length(arrayDistinct(groupArrayArray(Summaries))) > 1,
        arraySum(arrayDistinct(arrayMap(
          (kind, parent) -> cityHash64(kind, kinds[indexOf(spans, parent)]), groupArrayArray(ChildKinds), groupArrayArray(Parents)
        ))),
        arraySum(call -> cityHash64(arraySum(arrayDistinct(arrayFilter((_, own) -> own = call, askedKinds, asked)))), arrayDistinct(asked))
      ) AS shape
    FROM ${selectParts(period)}
    GROUP BY Id
    HAVING start BETWEEN ${bind(period.since, 'Float64')} AND ${bind(period.until, 'Float64')} ${conditions}
  )`
}

/** The rows of `railtrace_round_trips` that can belong to the round trips of a period. */
function selectParts(period: Period): Sql {
  const isInReach = isNear(sql`Hour`, { ...period, since: period.since - 3_600_000 })
  const questions = sql`railtrace_round_trips WHERE HasQuestion`
  return sql`(
    SELECT * FROM railtrace_round_trips WHERE ${isInReach} OR (Hour, Id) IN (
      SELECT Hour, Id FROM ${questions} AND NOT ${isInReach} AND Id IN (SELECT Id FROM ${questions} AND ${isInReach})
    )
  )`
}

interface Counted {
  readonly key: string
  readonly slice: string
  readonly count: number
  readonly first: number
  readonly last: number
  readonly example: [id: string, spans: number[], seconds: number[]]
}

export async function readShapes(server: ClickHouse, selection: Selection): Promise<Shapes> {
  const counted = await server.query<Counted>(sql`
    SELECT toString(shape) AS key, slice, toFloat64(count()) AS count, min(start) AS first, max(start) AS last,
      argMax((id, spans, seconds), start) AS example
    FROM ${selectTrips(selection)} GROUP BY shape, isCurrent, slice ORDER BY last`)
  const chosen = new Map(counted.map(({ key, example }) => [key, example]))
  const awaited = new Map([...chosen.values()].map(([id, spans]) => [id, new Set(spans)]))
  const trips = new RoundTrips({
    ...selection,
    where: selection.where?.filter(([key]) => isInShape(key)),
  })
  const rulings = new Map<string, Ruling>()
  const wanted = [...chosen.values()].map(([id, , seconds]) => ({ id, seconds }))
  await readRoundTrips(server, wanted, (span) => {
    // Leave out a span that arrived after the count. It would give the example another shape.
    if (!awaited.get(span.attributes[ATTR.roundTripId] as string)?.delete(span.key)) return
    trips.add(span)
    if (ATTR.railName in span.attributes) rulings.set(span.kind, readFinding(span, false))
  })

  const examples = new Map<string, RoundTrip>()
  const isWhole = (shape: string) => awaited.get(chosen.get(shape)?.[0] as string)?.size === 0
  for (const [shape, [id]] of chosen) {
    const trip = isWhole(shape) && trips.get(id)
    if (trip) examples.set(shape, trip)
  }
  const hasSlices = selection.by !== undefined && !isInShape(selection.by)
  const runs = counted.flatMap(({ key: shape, slice, count, first, last }) => {
    const example = examples.get(shape)
    const trip = example && hasSlices ? { ...example, group: toGroup(slice) ?? undefined } : example
    return trip ? { trip, shape, count, first, last } : []
  })
  const lost = counted.reduce((sum, { key, count }) => sum + (isWhole(key) ? 0 : count), 0)
  return { examples, rulings, runs, lost }
}

export function toGroup(slice: string): string | null {
  return slice ? slice.slice(1) : null
}
