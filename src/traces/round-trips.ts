/** Gathers spans, in any order and with any repeats, into round trips. It keeps no span whole. */
import { ATTR, SPAN } from '../telemetry/names.js'
import { type RailType, toDirection } from '../verdict/outcome.js'
import { deriveStatus, type Status } from '../verdict/status.js'
import { type FlowCheck, readFlowCheck } from './flow-check.js'
import { addRow, type Row, type Ruling, readCaptured, readFinding } from './rows.js'
import { type Condition, createSliceReader, listLabels } from './slices.js'
import { type PlainSpan, readList } from './span.js'
import { hashSpan, SpanIndex, SpanRole } from './span-index.js'
import { CheckRoles, type RailTokens, readSpent, type Spent } from './tokens.js'

export interface RoundTrip {
  readonly id: string
  readonly conversationId: string | undefined
  readonly userId: string | undefined
  /** Known only if `select` chose the round trip. */
  readonly requestId: string | undefined
  /** Known only with details. */
  readonly traceId: string | undefined
  readonly start: number
  readonly status: Status
  /** The rail that blocked, and whether it did so because it broke. */
  readonly rail: string | undefined
  readonly failed: boolean
  /** Whether it had content that no rail could read, such as an image. */
  readonly hasUnchecked: boolean
  /** The direction that was never checked, in a round trip that passed or was modified. */
  readonly missing: 'input' | 'output' | undefined
  /** Whether the span that would say how it ended was not among those read. */
  readonly lacksParent: boolean
  /** Whether the round trip was to call a model. Without `keepsModels`, some such round trips are missed. */
  readonly isModelCall: boolean
  /** The rails that were in place and had nothing to check. Spans before format version 5 do not say. */
  readonly idle: readonly string[] | undefined
  readonly flowChecks: readonly FlowCheck[] | undefined
  readonly rows: readonly Row[]
  readonly tokens: readonly RailTokens[]
  /** How many checks had no room among the rows. */
  readonly omitted: number
  /** Its value for the key `by`. */
  readonly group: string | undefined
  /** The service and configuration in which it began, and which directions it had checked. */
  readonly origin: { readonly key: string; readonly input: boolean; readonly output: boolean }
}

export interface Options {
  /** Keeps reasons, model calls and the order of checks. */
  readonly hasDetails: boolean
  /** Only round trips with a span that passes this are handed out. */
  readonly select?: ((span: PlainSpan) => boolean) | undefined
  /** And only those that start in this time. */
  readonly since?: number | undefined
  readonly until?: number | undefined
  /** And only those that have, for each of these, a span with that value. */
  readonly where?: readonly Condition[] | undefined
  readonly by?: string | undefined
  readonly keepsModels?: boolean | undefined
  /** Whether to keep the text of a check. */
  readonly keepsText?: ((ruling: Ruling) => boolean) | undefined
}

/** Facts about a round trip, as bits. */
const Has = {
  input: 1,
  output: 2,
  unchecked: 4,
  summary: 8,
  severalParts: 16,
  checkedList: 32,
  failure: 64,
  modelCall: 128,
} as const

interface Gathered {
  conversationId: string | undefined
  userId: string | undefined
  selected: { traceId: string; requestId: string | undefined; start: number } | undefined
  start: number
  /** The hash of the first span's parent, or 0. */
  parent: number
  status: Status
  rail: string | undefined
  facts: number
  rows: Row[]
  spent: Spent[] | undefined
  omitted: number
  /** A bit for each condition that a span has met. */
  met: number
  group: string | undefined
  origin: string
  traceId: string | undefined
  flowChecks: FlowCheck[] | undefined
  /** The idle rails' names, as JSON. */
  idle: string | undefined
}

export class RoundTrips implements Iterable<RoundTrip> {
  /** The names of the labels that were seen while no span had the key `by`. */
  readonly otherLabels = new Set<string>()
  /** When the first round trip began, in the period or not. */
  earliest = Number.POSITIVE_INFINITY
  #hasGroup = false
  readonly #options: Options
  readonly #trips = new Map<string, Gathered>()
  readonly #index = new SpanIndex()
  readonly #checkRoles = new CheckRoles()
  readonly #names = new Map<unknown, string>()

  readonly #conditions: { key: string; value: string; read: (span: PlainSpan) => unknown }[]
  readonly #readGroup: ((span: PlainSpan) => unknown) | undefined
  /** Whether model calls' own spans are needed, to say the model of a request that does not. */
  readonly #keepsModels: boolean

  constructor(options: Options) {
    const { where = [], by, hasDetails, keepsModels } = options
    this.#options = options
    this.#conditions = where.map(([key, value]) => ({ key, value, read: createSliceReader(key) }))
    this.#readGroup = by === undefined ? undefined : createSliceReader(by)
    this.#keepsModels =
      hasDetails || keepsModels || by === 'model' || where.some(([key]) => key === 'model')
  }

  add(span: PlainSpan): void {
    const { attributes, traceId, parentId, start } = span
    const isCheck = ATTR.railName in attributes && ATTR.railVerdict in attributes
    const role = isCheck
      ? this.#checkRoles.toRole(span)
      : ATTR.status in attributes
        ? SpanRole.summary
        : SpanRole.plain
    const id = attributes[ATTR.roundTripId]
    const hash = hashSpan(traceId, span.spanId)
    if (!this.#index.add(hash, role) || typeof id !== 'string') return
    // In format version 1, a round trip's span has only its name to show what it is.
    const isSummary = role === SpanRole.summary || span.name === SPAN.roundTrip
    const isAnswer = ATTR.approvalDecision in attributes
    if (!isCheck && !isSummary && !isAnswer && !(ATTR.requestModel in attributes)) return

    const trip = this.#trips.get(id) ?? this.#open(id)
    const parent = parentId ? hashSpan(traceId, parentId) : 0
    const { select, hasDetails } = this.#options
    trip.conversationId ??= this.#intern(attributes[ATTR.conversationId])
    trip.userId ??= this.#intern(attributes[ATTR.userId])
    this.#conditions.forEach(({ value, read }, at) => {
      if (String(read(span) ?? '') === value && read(span) !== undefined) trip.met |= 1 << at
    })
    const group = this.#intern(this.#readGroup?.(span))
    if (group !== undefined && (trip.group === undefined || start < trip.start)) trip.group = group
    this.#hasGroup ||= group !== undefined
    if (this.#readGroup && !this.#hasGroup)
      for (const label of listLabels(span)) this.otherLabels.add(label)
    if (start < trip.start) {
      trip.start = start
      this.earliest = Math.min(this.earliest, start)
      trip.parent = parent
      trip.origin = this.#intern(`${span.service} ${attributes[ATTR.config]}`) as string
      if (hasDetails) trip.traceId = traceId
    }
    if (select?.(span) && !(trip.selected && trip.selected.start <= start))
      trip.selected = {
        traceId,
        requestId: attributes[ATTR.requestId] as string | undefined,
        start,
      }
    const spent = readSpent(span, isCheck, parent)
    if (spent) trip.spent = trip.spent?.concat(spent) ?? [spent]
    // The request's own model call is no rail's, and need not be kept.
    if (isSummary && trip.spent?.every((each) => each.parent === hash)) trip.spent = undefined
    if (isSummary) this.#addSummary(trip, span)
    else if (isCheck || isAnswer || this.#keepsModels) this.#addRow(trip, span, parent)
  }

  *[Symbol.iterator](): Iterator<RoundTrip> {
    for (const id of this.#trips.keys()) {
      const trip = this.get(id)
      if (trip) yield trip
    }
  }

  get(id: string): RoundTrip | undefined {
    const { select, since = 0, until = Number.POSITIVE_INFINITY } = this.#options
    const trip = this.#trips.get(id)
    if (!trip || trip.start < since || trip.start > until || (select && !trip.selected)) return
    const finished = this.#finish(id, trip)
    const meets = this.#conditions.every(
      ({ key, value }, at) =>
        trip.met & (1 << at) || (key === 'model' && findModel(finished.rows) === value),
    )
    return meets ? finished : undefined
  }

  #open(id: string): Gathered {
    const trip: Gathered = {
      conversationId: undefined,
      userId: undefined,
      selected: undefined,
      start: Number.POSITIVE_INFINITY,
      parent: 0,
      status: 'passed',
      rail: undefined,
      facts: 0,
      rows: [],
      spent: undefined,
      omitted: 0,
      met: 0,
      group: undefined,
      origin: '',
      traceId: undefined,
      idle: undefined,
      flowChecks: undefined,
    }
    this.#trips.set(id, trip)
    return trip
  }

  #addSummary(trip: Gathered, { attributes }: PlainSpan): void {
    const status = attributes[ATTR.status] ?? (ATTR.errorType in attributes && 'error')
    trip.status = deriveStatus(trip.status, status as Status)
    trip.rail ??= this.#intern(attributes[ATTR.triggeredRail])
    // An MCP client and its server may each have a span for one request.
    const isSecond = trip.facts & Has.summary && !(ATTR.mcpMethod in attributes)
    if (isSecond || attributes[ATTR.operation] !== 'check') trip.facts |= Has.severalParts
    trip.facts |= Has.summary
    if (String(attributes[ATTR.failed]) === 'true') trip.facts |= Has.failure
    if (/^(?:generate|stream)$/.test(String(attributes[ATTR.operation])))
      trip.facts |= Has.modelCall
    const idle = attributes[ATTR.railsIdle] ?? (ATTR.railsName in attributes ? [] : undefined)
    if (idle !== undefined && this.#options.keepsModels) {
      const names = readList(idle)
      trip.idle = this.#intern(JSON.stringify([...JSON.parse(trip.idle ?? '[]'), ...names]))
    }
    if (ATTR.unchecked in attributes) trip.facts |= Has.unchecked
    if (!(ATTR.checked in attributes)) return
    trip.facts |= Has.checkedList
    for (const type of String(attributes[ATTR.checked]).match(/\w+/g) ?? [])
      trip.facts |= toFact(type)
  }

  #addRow(trip: Gathered, span: PlainSpan, parent: number): void {
    const { hasDetails } = this.#options
    const ruling = readFinding(span, hasDetails)
    if (ruling.type !== 'model' && ruling.type !== 'approval') trip.facts |= toFact(ruling.type)
    const count = Number(span.attributes[ATTR.railCheckCount]) || 1
    const row: Row = {
      ruling,
      count,
      micros: Math.round(span.ms * 1000),
      start: hasDetails ? span.start : 0,
      parent: ruling.stop || ruling.verdict === 'transform' || ruling.type === 'model' ? parent : 0,
    }
    if (this.#options.keepsText?.(ruling)) row.texts = [readCaptured(span, ruling)]
    const [callId, source] = [
      span.attributes[ATTR.toolCallId],
      span.attributes[ATTR.railSourceCall],
    ]
    if (
      ruling.verdict === 'ask' ||
      ruling.type === 'approval' ||
      (hasDetails && ruling.type === 'tool_call')
    )
      row.calls = [String(callId ?? '')]
    if (hasDetails && source !== undefined) row.source = String(source)
    if (ATTR.railFlows in span.attributes)
      (trip.flowChecks ??= []).push(readFlowCheck(span.attributes, (name) => this.#intern(name)))
    const rows = addRow(trip.rows, row)
    if (rows) trip.rows = rows
    else trip.omitted += count
  }

  #finish(id: string, trip: Gathered): RoundTrip {
    const { conversationId, userId, selected, start, facts, omitted } = trip
    const readParentRole = (row: Row) => this.#index.get(row.parent)
    // A judge's call to its model belongs to the judge's row.
    const version = this.#conditions.find(({ key }) => key === 'version')?.value
    const rows = trip.rows
      .filter((row) => row.ruling.type !== 'model' || readParentRole(row) < SpanRole.check)
      .map((row) =>
        isHistory(row, facts)
          ? { ...row, ruling: { ...row.ruling, target: 'earlier' as const } }
          : row,
      )
      .sort((a, b) => a.start - b.start)
    // A check sets the round trip's status only if it has no request span or outer check, which would know better.
    const deciding = rows
      .filter((row) => readParentRole(row) < SpanRole.summary)
      .map(({ ruling }) => ruling)
    const stopper = deciding.find(({ stop }) => stop)
    const isRewritten = deciding.some(
      ({ verdict, mode }) => verdict === 'transform' && mode === 'enforce',
    )
    const status = deriveStatus(trip.status, stopper && 'blocked', isRewritten && 'modified')
    const rail = trip.rail ?? stopper?.name
    const hasBroken = rows.some(
      ({ ruling }) => ruling.stop && ruling.verdict === 'error' && ruling.name === rail,
    )

    const isLoneCheck = (facts & (Has.summary | Has.severalParts)) === Has.summary
    const isPairable = (status === 'passed' || status === 'modified') && !isLoneCheck
    const directions = isPairable ? facts & (Has.input | Has.output) : 0
    return {
      id,
      conversationId,
      userId,
      requestId: selected?.requestId,
      traceId: selected?.traceId ?? trip.traceId,
      start,
      status,
      rail,
      failed: status === 'blocked' && (hasBroken || Boolean(facts & Has.failure)),
      hasUnchecked: Boolean(facts & Has.unchecked),
      missing:
        directions === Has.input ? 'output' : directions === Has.output ? 'input' : undefined,
      lacksParent:
        !(facts & Has.summary) &&
        trip.parent !== 0 &&
        this.#index.get(trip.parent) === SpanRole.unseen,
      flowChecks: trip.flowChecks,
      isModelCall: Boolean(facts & Has.modelCall) || findModel(rows) !== undefined,
      idle: trip.idle && JSON.parse(trip.idle),
      rows: version === undefined ? rows : rows.filter(({ ruling }) => ruling.version === version),
      tokens: this.#checkRoles
        .attribute(trip.spent ?? [], this.#index)
        .filter(({ rail }) => rail.version === (version ?? rail.version)),
      omitted,
      group: trip.group ?? (this.#options.by === 'model' ? findModel(rows) : undefined),
      origin: {
        key: trip.origin,
        input: Boolean(facts & Has.input),
        output: Boolean(facts & Has.output),
      },
    }
  }

  /** One copy of each ID, however many round trips have it. */
  #intern(value: unknown): string | undefined {
    if (value !== undefined && !this.#names.has(value)) this.#names.set(value, String(value))
    return this.#names.get(value)
  }
}

function findModel(rows: readonly Row[]): string | undefined {
  return rows.find(({ ruling }) => ruling.type === 'model')?.ruling.name
}

function toFact(type: string): number {
  return toDirection(type as RailType) === 'Input' ? Has.input : Has.output
}

/**
 * Whether a user message that is not the last one belongs to an earlier turn. Spans of format version 1 do not
 * say, and nor does the separate span of a block or an error.
 */
function isHistory({ ruling: { target, type, verdict, stop } }: Row, facts: number): boolean {
  if (target !== 'followed' || type !== 'input' || stop) return false
  return !(facts & Has.checkedList) || verdict === 'block' || verdict === 'error'
}
