/** How the terminal view lays out round trips. */
import { ATTR } from '../telemetry/names.js'
import { printable } from '../util/terminal.js'
import { truncate } from '../util/text.js'

/** A check or a model call. Identical ones, such as the windows of a stream, share a row. */
export interface Row {
  readonly leg: 'Input' | 'model' | 'Output'
  readonly type: string
  readonly name: string
  readonly verdict: string
  readonly stop: boolean
  readonly reason: string
  count: number
  ms: number
}

export interface RoundTrip {
  readonly id: string
  readonly conversationId: string | undefined
  requestId?: string
  /** The status of a request that ended with no verdict. */
  failure?: string
  readonly rows: Map<string, Row>
  omitted: number
}

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, magenta: 35, cyan: 36 }
type Style = keyof typeof CODES
type Paint = (style: Style, text: string) => string

const LEGS = { Input: '→', model: ' ', Output: '←' }
const VERDICT_STYLES: Record<string, Style> = {
  allow: 'green',
  transform: 'yellow',
  block: 'red',
  error: 'magenta',
}

export function renderRoundTrips(trips: readonly RoundTrip[], colour: boolean): string {
  const paint: Paint = (style, text) => (colour ? `\x1b[${CODES[style]}m${text}\x1b[0m` : text)
  const rows = trips.flatMap((trip) => [...trip.rows.values()])
  const widest = (read: (row: Row) => string) =>
    rows.reduce((width, row) => Math.max(width, read(row).length), 0)
  const widths = {
    type: widest((row) => row.type),
    name: widest(nameOf),
    verdict: widest((row) => row.verdict),
  }

  const conversations = new Map<string | undefined, string[]>()
  for (const trip of trips) {
    const { conversationId: id } = trip
    const lines = conversations.get(id) ?? [
      id === undefined ? 'no conversation' : `conversation ${paint('cyan', printable(id))}`,
    ]
    conversations.set(id, lines)
    lines.push(`  ${heading(trip, paint)}`)
    for (const leg of Object.keys(LEGS)) {
      for (const row of trip.rows.values())
        if (row.leg === leg) lines.push(`    ${line(row, widths, paint)}`)
    }
    if (trip.omitted > 0) lines.push(`      and ${trip.omitted} more`)
  }
  return [...conversations.values()].map((lines) => `${lines.join('\n')}\n`).join('\n')
}

function heading(trip: RoundTrip, paint: Paint): string {
  const rows = [...trip.rows.values()]
  const stopper = rows.find((row) => row.stop)
  const status = stopper
    ? paint('red', `BLOCKED by ${printable(stopper.name)}`)
    : paint(
        'bold',
        trip.failure ?? (rows.some((row) => row.verdict === 'transform') ? 'modified' : 'passed'),
      )
  return `${status}  ${paint('dim', printable(`round trip ${trip.id}  ${ATTR.requestId} ${trip.requestId}`))}`
}

function line(
  row: Row,
  widths: { type: number; name: number; verdict: number },
  paint: Paint,
): string {
  const verdict = (row.stop ? row.verdict.toUpperCase() : row.verdict).padEnd(widths.verdict)
  return [
    `${LEGS[row.leg]} ${row.type.padEnd(widths.type)}`,
    nameOf(row).padEnd(widths.name),
    paint(VERDICT_STYLES[row.verdict] ?? 'dim', verdict),
    paint('dim', `${row.ms.toFixed(1).padStart(6)} ms`),
    printable(truncate(row.reason)),
  ]
    .join('  ')
    .trimEnd()
}

function nameOf({ name, count }: Row): string {
  return printable(truncate(name, 40)) + (count > 1 ? ` ×${count}` : '')
}
