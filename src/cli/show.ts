import { parseArgs } from 'node:util'
import { ATTR } from '../telemetry/names.js'
import { describeOrphans } from '../traces/report.js'
import { type RoundTrip, RoundTrips } from '../traces/round-trips.js'
import { readMatching } from '../traces/sources/clickhouse/spans.js'
import type { PlainSpan } from '../traces/span.js'
import { renderRoundTrips } from '../traces/text.js'
import { ORDERS } from '../traces/traffic.js'
import { type FindSource, indexSources } from '../traces/turns.js'
import { hasColour, printJson, warn } from '../util/terminal.js'
import { SOURCE_FLAGS, Sources } from './sources.js'

const ID_KEYS = [
  ATTR.conversationId,
  ATTR.roundTripId,
  ATTR.requestId,
  ATTR.userId,
  ATTR.toolCallId,
]

export async function show(args: string[]): Promise<void> {
  const { values, tokens } = parseArgs({
    args,
    options: SOURCE_FLAGS,
    allowPositionals: true,
    tokens: true,
  })
  const { id, files } = splitPositionals(tokens)
  const sources = new Sources({ ...values, isLookup: true }, files)
  // Trace and request IDs are hex, which logs may have in either case.
  const hex = /^(?:[\da-f]{16}){1,2}$/i.test(id) ? id.toLowerCase() : undefined
  const select = ({ traceId, attributes }: PlainSpan) =>
    ID_KEYS.some((key) => attributes[key] === id) ||
    (hex !== undefined && (traceId === hex || attributes[ATTR.requestId] === hex))
  const gathered = new RoundTrips({ ...sources.filter, hasDetails: true, select })
  const add = (span: PlainSpan) => gathered.add(span)
  const lookUp = (ids: (string | undefined)[]) =>
    sources.clickHouse && readMatching(sources.clickHouse, ids, sources.filter.since, add)

  await sources.readFiles(add)
  await lookUp([id, hex])
  await sources.searchJaeger(
    ID_KEYS.map((key) => [key, id]),
    add,
  )
  if (hex && hex !== id) await sources.searchJaeger([[ATTR.requestId, hex]], add)
  if (hex?.length === 32) for (const jaeger of sources.jaegers) await jaeger.readTrace(hex, add)
  // A request or a trace may hold only a part of its round trip.
  const partial = [...gathered].filter(
    (trip) => ![trip.id, trip.conversationId, trip.userId].includes(id),
  )
  await sources.searchJaeger(
    partial.map((trip) => [ATTR.roundTripId, trip.id]),
    add,
  )
  await lookUp(partial.map((trip) => trip.id))
  await lookUp([...gathered].map(({ lacksParent, traceId }) => (lacksParent ? traceId : undefined)))

  const trips = [...gathered].sort(ORDERS.oldest)
  const warnings = [
    ...sources.warnings,
    ...describeOrphans(trips.filter((trip) => trip.lacksParent).length),
  ]
  for (const warning of warnings) warn(warning)
  if (trips.length === 0) throw new Error(`"${id}" was not found in ${sources.describe()}`)
  const { toLink } = sources
  if (values.json) {
    const findSource = indexSources(trips)
    printJson({ roundTrips: trips.map((trip) => toJson(trip, findSource, toLink(trip))), warnings })
  } else
    console.log(
      '%s',
      renderRoundTrips(trips, {
        colour: hasColour(process.stdout),
        showsTime: true,
        toLink,
      }).trimEnd(),
    )
}

/** The ID comes before `--from`, or last. The other positionals are what a shell made of `--from *.jsonl`. */
function splitPositionals(
  tokens: readonly { kind: string; name?: string; value?: string | undefined }[],
) {
  const from = tokens.findIndex(({ name }) => name === 'from')
  const positionals = tokens.filter(({ kind }) => kind === 'positional')
  const leads = from === -1 || tokens.slice(0, from).some(({ kind }) => kind === 'positional')
  const id = (leads ? positionals.shift() : positionals.pop())?.value?.trim()
  if (!id || (from === -1 && positionals.length > 0))
    throw new Error('show needs one conversation, round-trip, request, user, tool-call or trace ID')
  return { id, files: positionals.map(({ value }) => value as string) }
}

function toJson(whole: RoundTrip, findSource: FindSource, url: string | undefined) {
  const { id, conversationId, userId, requestId, traceId, status, rail, failed } = whole
  const { rows, start, hasUnchecked, missing, omitted } = whole
  const ids = { id, conversationId, userId, requestId, traceId }
  const checks = rows.map((row) => {
    const { target, reason, version, errorType: _, tool, by, ...ruling } = row.ruling
    return {
      ...ruling,
      reason: reason || undefined,
      version: version || undefined,
      tool: tool || undefined,
      by: by || undefined,
      earlier: target === 'earlier' || undefined,
      source: findSource(whole, row),
      count: row.count,
      ms: row.micros / 1000,
    }
  })
  return {
    ...ids,
    ...{ status, rail, failed, hasUnchecked, missing },
    start: new Date(start).toISOString(),
    url,
    checks,
    omitted: omitted || undefined,
  }
}
