/** Reads spans from the table that the Collector's ClickHouse exporter writes. */
import { ATTR, SCOPE_NAME } from '../../../telemetry/names.js'
import type { PlainSpan } from '../../span.js'
import type { Picked } from '../../traffic.js'
import type { OnSpan } from '../otlp-json.js'
import type { ClickHouse } from './connection.js'
import { bind, bindList, type Sql, sql } from './sql.js'

/** How far outside a period a round trip's spans are looked for. Its questions and answers are found at any time. */
const REACH_SECONDS = 3600
const LISTS = [ATTR.railsIdle, ATTR.railFlows, ATTR.railMissingFlows, ATTR.railTargets]

/** Both ends are in milliseconds since the epoch. */
export interface Period {
  readonly since: number
  readonly until: number
}

/** `key` and `kind` are as in `railtrace_round_trips`. */
export type StoredSpan = PlainSpan & { readonly key: number; readonly kind: string }

export function readPeriod(server: ClickHouse, period: Period, onSpan: OnSpan): Promise<void> {
  return readSpans(server, isNear(sql`toDateTime(Timestamp)`, period), onSpan)
}

/** Reads the spans that have one of `ids`, which may be any kind of ID that `show` takes. */
export async function readMatching(
  server: ClickHouse,
  given: readonly (string | undefined)[],
  since: number | undefined,
  onSpan: OnSpan,
): Promise<void> {
  const ids = [...new Set(given.filter(Boolean))]
  const isLate = sql`toDateTime(Timestamp) >= ${toTime(since ?? 0, -REACH_SECONDS)}`
  if (ids.length > 0)
    await readSpans(
      server,
      sql`${isLate} AND hasAny(RailtraceIds, ${bindList(ids, 'String')})`,
      onSpan,
    )
}

export async function readRoundTrips(
  server: ClickHouse,
  trips: readonly Pick<Picked, 'id' | 'seconds'>[],
  onSpan: (span: StoredSpan) => void,
): Promise<void> {
  const ids = bindList(
    trips.map(({ id }) => id),
    'String',
  )
  const times = bindList([...new Set(trips.flatMap(({ seconds = [] }) => seconds))], 'UInt32')
  const where = sql`toDateTime(Timestamp) IN CAST(${times}, 'Array(DateTime)') AND SpanAttributes['guardrails.roundtrip.id'] IN ${ids}`
  if (trips.length > 0) await readSpans(server, where, onSpan)
}

export function isNear(time: Sql, { since, until }: Period): Sql {
  return sql`(${time} BETWEEN ${toTime(since, -REACH_SECONDS)} AND ${toTime(until, REACH_SECONDS)})`
}

/** The exporter writes a list as JSON. */
export function parseLists(attributes: Record<string, unknown>): Record<string, unknown> {
  for (const key of LISTS) {
    const text = attributes[key] as string | undefined
    if (text?.startsWith('["') || text === '[]') attributes[key] = JSON.parse(text)
  }
  return attributes
}

function toTime(ms: number, moreSeconds: number): Sql {
  const seconds = Math.min(Math.max(0, Math.floor(ms / 1000) + moreSeconds), 2 ** 32 - 1)
  return sql`toDateTime(${bind(seconds, 'UInt32')})`
}

/** In the order in which they ended, as a traces file has them. */
async function readSpans(server: ClickHouse, where: Sql, onSpan: (span: StoredSpan) => void) {
  const query = sql`
    SELECT TraceId AS traceId, SpanId AS spanId, ParentSpanId AS parentId, SpanName AS name, ServiceName AS service,
      toUnixTimestamp64Nano(Timestamp) / 1e6 AS start, (toUnixTimestamp64Nano(Timestamp) + Duration) / 1e6 - start AS ms,
      xxHash32(SpanId) AS key, toString(RailtraceKind) AS kind,
      mapFilter((name, value) -> ScopeName IN (${bind(SCOPE_NAME, 'String')}, ''), SpanAttributes) AS attributes
    FROM otel_traces WHERE ${where} ORDER BY start + ms`
  for await (const rows of server.stream<StoredSpan>(query))
    for (const row of rows)
      onSpan({ ...row, service: row.service || undefined, attributes: parseLists(row.attributes) })
}
