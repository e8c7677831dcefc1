/** Has ClickHouse do the counting, and fetches only totals and the round trips that are shown. */
import { ATTR, LABEL_PREFIX } from '../../../telemetry/names.js'
import { gravity, isSameRail } from '../../../verdict/status.js'
import { type FlowCheck, readFlowCheck } from '../../flow-check.js'
import { count } from '../../phrases.js'
import { type RoundTrip, RoundTrips } from '../../round-trips.js'
import type { Ruling } from '../../rows.js'
import { type Run, sumRuns, Timeline } from '../../timeline.js'
import { Head, type Measure, type Party, type Picked, type Traffic } from '../../traffic.js'
import type { ClickHouse } from './connection.js'
import {
  isInShape,
  readShapes,
  type Selection,
  type Shapes,
  selectTrips,
  toGroup,
} from './shapes.js'
import { isNear, parseLists, readRoundTrips } from './spans.js'
import { bind, bindList, type Sql, sql } from './sql.js'

type Test = (trip: RoundTrip) => boolean

const ORDER_BY = { id: sql`id`, oldest: sql`start, id`, newest: sql`start DESC, id` }
const CONVERSATION = sql`if(conversationId = '', id, conversationId)`
const hasFlows: Test = ({ flowChecks }) => flowChecks !== undefined
const toLimit = (limit: number) => bind(Math.min(limit, Number.MAX_SAFE_INTEGER), 'UInt64')
const toHashes = (keys: Iterable<string>) => bindList([...keys].map(BigInt), 'UInt64')

export class CountedTraffic implements Traffic {
  readonly #server: ClickHouse
  readonly #selection: Selection
  readonly #shapes: Shapes
  /** The checks with flows, by a hash of their flows. */
  readonly #flowChecks = new Map<string, FlowCheck>()

  static async open(server: ClickHouse, selection: Selection, warnings: string[]) {
    const shapes = await readShapes(server, selection)
    if (shapes.lost > 0)
      warnings.push(
        `${count(shapes.lost, 'round trip')} cannot be counted, since otel_traces has dropped their spans`,
      )
    return new CountedTraffic(server, selection, shapes)
  }

  private constructor(server: ClickHouse, selection: Selection, shapes: Shapes) {
    this.#server = server
    this.#selection = selection
    this.#shapes = shapes
  }

  async listByTime() {
    const { runs, examples } = this.#shapes
    const { step, pause } = new Timeline(this.#listRuns())
    const broken = this.#isOf(({ rows }) => rows.some(({ ruling }) => ruling.verdict === 'error'))
    const steps = await this.#query<Run & { key: string }>(
      (trips) => sql`
        SELECT toString(shape) AS key, toFloat64(count()) AS count, min(start) AS first, max(start) AS last FROM ${trips}
        GROUP BY shape, floor(start / if(${broken}, ${bind(pause, 'Float64')}, ${bind(step.ms, 'Float64')}))`,
    )
    return [
      ...runs.filter(({ first }) => first < this.#selection.current),
      ...steps.map(({ key, ...run }) => ({ ...run, trip: examples.get(key) as RoundTrip })),
    ]
  }

  listByGroup() {
    return this.#shapes.runs
  }

  async measure(): Promise<Measure[]> {
    const { by, where } = this.#selection
    const version = where?.find(([key]) => key === 'version')?.[1]
    const checks = [...this.#shapes.rulings].filter(
      ([, own]) => own.version === (version ?? own.version),
    )
    if (checks.length === 0) return []
    const rulings = checks.map(([, ruling]) => ruling)
    const { examples } = this.#shapes
    const toSlice = (group: string | undefined) => (group === undefined ? '' : `=${group}`)
    const byKind = (kind: Sql, type: string, none: Sql, read: (ruling: Ruling) => unknown) =>
      sql`transform(${kind}, ${toHashes(checks.map(([key]) => key))}, ${bindList(rulings.map(read), type)}, ${none})`
    const rail = byKind(sql`kind`, 'Int32', sql`-1`, (own) =>
      rulings.findIndex((other) => isSameRail(own, other)),
    )
    const counts = byKind(sql`kind`, 'UInt8', sql`0`, (own) =>
      Number(own.target !== 'earlier' && gravity(own.verdict) >= 0),
    )
    const group =
      by === 'version'
        ? byKind(sql`kinds[indexOf(rails, rail)]`, 'String', sql`''`, (own) =>
            toSlice(own.version || undefined),
          )
        : by !== undefined && isInShape(by)
          ? sql`transform(shape, ${toHashes(examples.keys())}, ${bindList(
              [...examples.values()].map((trip) => toSlice(trip.group)),
              'String',
            )}, '')`
          : sql`slice`
    const sumOwn = (values: Sql) =>
      sql`arraySum((value, own) -> value * (own = rail), ${values}, rails)`
    const rows = await this.#server.query<{
      isCurrent: number
      rail: number
      part: string
      isWhole: boolean
      ms: number[]
      inputs: number
      outputs: number
    }>(sql`
      SELECT isCurrent, rail, ${group} AS part, grouping(part) = 1 AS isWhole,
        arrayMap(time -> if(isNaN(time), 0, round(time) / 1000), quantilesBFloat16If(0.5, 0.95)(${sumOwn(sql`times`)}, has(timed, rail))) AS ms,
        toFloat64(sum(${sumOwn(sql`inputTokens`)})) AS inputs, toFloat64(sum(${sumOwn(sql`outputTokens`)})) AS outputs
      FROM (
        SELECT isCurrent, shape, slice, kinds, inputTokens, outputTokens,
          arrayMap((kind, copy) -> if(copy = 1, ${rail}, -1), kinds, arrayEnumerateUniq(spans)) AS rails,
          arrayMap(kind -> ${counts}, kinds) AS counts,
          arrayFilter((_, counts) -> counts, rails, counts) AS timed,
          arrayMap((time, counts) -> time * counts, micros, counts) AS times
        FROM ${selectTrips(this.#selection)} WHERE ${this.#isOf(() => true)}
      ) ARRAY JOIN arrayFilter(rail -> rail >= 0, arrayDistinct(rails)) AS rail
      GROUP BY isCurrent, rail, part WITH ROLLUP HAVING grouping(rail) = 0`)
    return rows.map(
      ({ isCurrent, rail, part, isWhole, ms: [p50Ms = 0, p95Ms = 0], inputs, outputs }) => ({
        isCurrent: Boolean(isCurrent),
        group: isWhole ? undefined : toGroup(part),
        rail: rulings[rail] as Ruling,
        figures: { p50Ms, p95Ms, inputTokens: inputs, outputTokens: outputs },
      }),
    )
  }

  pick(test: Test, order: keyof typeof ORDER_BY, limit: number) {
    return this.#pick(test, sql`ORDER BY ${ORDER_BY[order]} LIMIT ${toLimit(limit)}`)
  }

  pickTurns(ids: readonly string[]) {
    return this.#pick(
      () => ids.length > 0,
      sql`WHERE conversationId IN ${bindList(ids, 'String')} ORDER BY start, id`,
    )
  }

  async read(picked: readonly Picked[]) {
    const trips = new RoundTrips(this.#selection)
    await readRoundTrips(this.#server, picked, (span) => trips.add(span))
    return picked.flatMap(({ id }) => trips.get(id) ?? [])
  }

  async rank(key: 'conversationId' | 'userId', limit: number) {
    const party = key === 'userId' ? sql`userId` : sql`conversationId`
    const rows = await this.#query<Party & { total: number }>(
      (trips) => sql`
        SELECT party AS id, roundTrips, blocked, toFloat64(countIf(blocked > 0) OVER ()) AS total FROM (
          SELECT ${party} AS party, toFloat64(count()) AS roundTrips, toFloat64(countIf(${this.#isOf(({ status }) => status === 'blocked')})) AS blocked
          FROM ${trips} GROUP BY party HAVING party != '' ${Number.isFinite(limit) ? sql`AND blocked > 0` : []}
        ) ORDER BY blocked DESC, roundTrips DESC, id LIMIT ${toLimit(limit)}`,
      (trip) => trip[key] !== undefined,
    )
    return new Head(
      rows.map(({ total, ...party }) => party),
      rows[0]?.total ?? 0,
    )
  }

  async readFlows() {
    const rows = await this.#query<{
      key: string
      attributes: Record<string, string>
      answers: string[]
      count: number
    }>(
      (trips) => sql`
        SELECT toString(cityHash64(own.flows)) AS key, toFloat64(count()) AS count,
          mapFilter((_, value) -> value != '', map(
            ${bind(ATTR.railVerdict, 'String')}, own.said, ${bind(ATTR.railFlows, 'String')}, own.flows,
            ${bind(ATTR.railTargets, 'String')}, own.targets, ${bind(ATTR.railMissingFlows, 'String')}, own.missing
          )) AS attributes,
          arrayFilter(said -> arrayExists(other -> other.call = own.call AND other.said = said, calls), ['denied', 'approved']) AS answers
        FROM ${trips} ARRAY JOIN arrayFilter(each -> each.flows != '', calls) AS own GROUP BY key, attributes, answers`,
      hasFlows,
    )
    const checks = rows.map(({ key, attributes, answers, count }) => {
      const check = readFlowCheck(parseLists(attributes))
      this.#flowChecks.set(key, check)
      return { ...check, answer: check.asked && answers[0], count }
    })
    const byFlow = await this.#query<{ flow: string; count: number }>(
      (trips) => sql`
        SELECT flow, toFloat64(uniqExact(${CONVERSATION})) AS count FROM ${trips}
        ARRAY JOIN arrayFlatten(arrayMap(each -> JSONExtract(each.flows, 'Array(String)'), calls)) AS flow GROUP BY flow`,
      hasFlows,
    )
    return { checks, conversations: new Map(byFlow.map(({ flow, count }) => [flow, count])) }
  }

  /** Call `readFlows` first if you pass a `test`. */
  countConversations(test?: (check: FlowCheck) => boolean) {
    const keys = [...this.#flowChecks].filter(([, check]) => test?.(check)).map(([key]) => key)
    const where = test
      ? sql`WHERE arrayExists(each -> cityHash64(each.flows) IN ${toHashes(keys)}, calls)`
      : []
    return this.#count((trips) => sql`SELECT uniqExact(${CONVERSATION}) FROM ${trips} ${where}`)
  }

  countOrphans() {
    const test: Test = ({ lacksParent }) => lacksParent
    const { first, last } = sumRuns(this.#listRuns(test))
    const isInReach = isNear(sql`toDateTime(Timestamp)`, { since: first, until: last })
    return this.#count(
      (
        trips,
      ) => sql`SELECT count() FROM (SELECT xxHash64(SpanId) AS parent FROM otel_traces WHERE ${isInReach}) AS known
        RIGHT ANTI JOIN ${trips} AS trips USING parent`,
      test,
    )
  }

  async findEarliest() {
    const [row] = await this.#server.query<{ start: number }>(sql`
      SELECT min(Start) / 1e6 AS start FROM railtrace_round_trips WHERE Hour = (SELECT min(Hour) FROM railtrace_round_trips)`)
    return row?.start || Number.POSITIVE_INFINITY
  }

  async listLabels() {
    const rows = await this.#query<{ key: string }>(
      (trips) => sql`SELECT DISTINCT splitByChar('=', arrayJoin(slices))[1] AS key FROM ${trips}`,
    )
    return rows.flatMap(({ key }) =>
      key.startsWith(LABEL_PREFIX) ? key.slice(LABEL_PREFIX.length) : [],
    )
  }

  #listRuns(test: Test = () => true) {
    return this.#shapes.runs.filter(
      ({ first, trip }) => first >= this.#selection.current && test(trip),
    )
  }

  #isOf(test: Test): Sql {
    return sql`shape IN ${toHashes([...this.#shapes.examples].filter(([, trip]) => test(trip)).map(([shape]) => shape))}`
  }

  /** A query over those round trips of the current period that pass `test`. */
  async #query<Row>(toQuery: (trips: Sql) => Sql, test: Test = () => true): Promise<Row[]> {
    if (this.#listRuns(test).length === 0) return []
    const trips = selectTrips(this.#selection)
    return this.#server.query(
      toQuery(sql`(SELECT * FROM ${trips} WHERE isCurrent AND ${this.#isOf(test)})`),
    )
  }

  async #count(toQuery: (trips: Sql) => Sql, test?: Test): Promise<number> {
    const [row] = await this.#query<{ count: number }>(
      (trips) => sql`SELECT toFloat64((${toQuery(trips)})) AS count`,
      test,
    )
    return row?.count ?? 0
  }

  async #pick(test: Test, rest: Sql): Promise<Picked[]> {
    const rows = await this.#query<Picked>(
      (trips) => sql`SELECT id, start, conversationId, seconds FROM ${trips} ${rest}`,
      test,
    )
    return rows.map((row) => ({ ...row, conversationId: row.conversationId || undefined }))
  }
}
