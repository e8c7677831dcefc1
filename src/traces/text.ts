/** Round trips as text, for the terminal view and `railtrace show`. */

import { ATTR } from '../telemetry/names.js'
import { groupBy } from '../util/group-by.js'
import { printable } from '../util/terminal.js'
import { truncate } from '../util/text.js'
import { type RailType, toDirection } from '../verdict/outcome.js'
import type { RoundTrip } from './round-trips.js'
import { isEvent, type Row, type Ruling } from './rows.js'
import { describeFold, type FindSource, foldTurns, indexSources } from './turns.js'

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, magenta: 35, cyan: 36 }
type Style = keyof typeof CODES
export type Paint = (style: Style, text: string) => string

const VERDICT_STYLES = new Map<string, Style>([
  ['allow', 'green'],
  ['transform', 'yellow'],
  ['ask', 'yellow'],
  ['block', 'red'],
  ['approved', 'green'],
  ['denied', 'red'],
  ['error', 'magenta'],
])

interface Options {
  readonly colour: boolean
  readonly showsTime?: boolean
  readonly toLink?: ((trip: RoundTrip) => string | undefined) | undefined
}

type Shown = RoundTrip & { readonly isUnfinished?: boolean }

export function createPaint(colour: boolean): Paint {
  return (style, text) => (colour ? `\x1b[${CODES[style]}m${text}\x1b[0m` : text)
}

export function renderRoundTrips(
  trips: readonly Shown[],
  { colour, showsTime, toLink }: Options,
): string {
  const paint = createPaint(colour)
  const findSource = indexSources(trips)
  const cells = trips.flatMap(({ rows }) => rows.map(toCells))
  const widest = (key: 'type' | 'name' | 'verdict') =>
    cells.reduce((width, row) => Math.max(width, row[key].length), 0)
  const widths = { type: widest('type'), name: widest('name'), verdict: widest('verdict') }

  function renderRow(trip: Shown, row: Row): string {
    const { arrow, type, name, verdict, time, reason, tool } = toCells(row)
    const style = VERDICT_STYLES.get(row.ruling.verdict) ?? 'dim'
    const columns = [
      type.padEnd(widths.type),
      name.padEnd(widths.name),
      paint(style, verdict.padEnd(widths.verdict)),
      paint('dim', time.padStart(9)),
      tool + reason + describeSource(findSource(trip, row), showsTime),
    ]
    return `    ${arrow} ${columns.join('  ')}`.trimEnd()
  }

  function renderTrip(trip: Shown, number?: number): string[] {
    const style = trip.status !== 'blocked' ? 'bold' : trip.failed ? 'magenta' : 'red'
    const ids = `round trip ${trip.id}  ${ATTR.requestId} ${trip.requestId}${trip.userId === undefined ? '' : `  user ${trip.userId}`}`
    const heading = [
      number && `turn ${number}`,
      showsTime && formatTime(trip.start),
      paint(style, printable(describeStatus(trip))),
      paint('dim', printable(ids)),
    ]
    const lines = [
      `  ${heading.filter(Boolean).join('  ')}`,
      ...trip.rows.map((row) => renderRow(trip, row)),
    ]
    if (trip.omitted > 0) lines.push(`      and ${trip.omitted} more`)
    if (showsTime && trip.missing)
      lines.push(`      ${paint('yellow', `its ${trip.missing} was not checked`)}`)
    const link = toLink?.(trip)
    if (link) lines.push(`      ${paint('dim', printable(link))}`)
    return lines
  }

  function renderTurns(own: readonly Shown[]): string[] {
    const { items, events } = foldTurns(own)
    return [
      ...events.map(({ number, trip }) => `  turn ${number}: ${describeEvents(trip)}`),
      ...(events.length > 0 ? [''] : []),
      ...items.flatMap((item) =>
        'trip' in item
          ? renderTrip(item.trip, item.number)
          : paint('dim', `  ${describeFold(item)}`),
      ),
    ]
  }

  return [...groupBy(trips, (trip) => trip.conversationId)]
    .map(([id, own]) => {
      const heading =
        id === undefined ? 'no conversation' : `conversation ${paint('cyan', printable(id))}`
      // The terminal view sees only the latest turns, so only `show` numbers them.
      const hasTurns = showsTime && id !== undefined && own.length > 1
      const lines = hasTurns ? renderTurns(own) : own.flatMap((trip) => renderTrip(trip))
      return `${[heading, ...lines].join('\n')}\n`
    })
    .join('\n')
}

/** What happened in a turn, on one line. */
export function describeEvents(trip: RoundTrip): string {
  const events = trip.rows.filter(isEvent).map((row) => {
    const { name, verdict, reason, tool } = toCells(row)
    return `${name} ${verdict} ${tool}${reason}`.trim()
  })
  return events.join('; ') || printable(describeStatus(trip))
}

export function describeSource(source: ReturnType<FindSource>, hasAllTurns = false): string {
  if (!source) return ''
  return printable(
    ` (call ${source.callId}${hasAllTurns && source.turn ? `, in turn ${source.turn}` : ''})`,
  )
}

export function describeStatus({ status, rail, failed, isUnfinished }: Shown): string {
  if (status === 'blocked')
    return `${failed ? 'FAILED in' : 'BLOCKED by'} ${truncate(rail ?? 'a rail')}`
  return isUnfinished ? 'unfinished' : status
}

/** A row's columns, as text that is safe in a terminal. */
export function toCells({ ruling, count, micros }: Row) {
  const { type, name, verdict, stop, mode, target, tool } = ruling
  const times = target === 'earlier' ? ` ×${count} earlier` : count > 1 ? ` ×${count}` : ''
  const monitored = mode === 'monitor' && verdict !== 'allow' ? ' (monitor)' : ''
  return {
    arrow:
      type === 'model' || type === 'approval'
        ? ' '
        : toDirection(type as RailType) === 'Input'
          ? '→'
          : '←',
    type: printable(truncate(type, 20)),
    name: printable(truncate(name, 40)) + times,
    verdict: printable(truncate(stop ? verdict.toUpperCase() : verdict, 20)) + monitored,
    time: `${(micros / 1000).toFixed(1)} ms`,
    reason: printable(truncate(shorten(ruling))),
    tool: tool && printable(`[${truncate(tool, 40)}] `),
  }
}

/** Evidence often lists its labels and then counts each. This says each once: `email: 2`. */
export function shorten({ reason }: Pick<Ruling, 'reason'>): string {
  const [, labels, counts] = /^(?:labels|entity_types): ([^;]*); (counts\..*)$/s.exec(reason) ?? []
  const isRepeat = labels?.split(', ').every((label) => counts?.includes(`counts.${label}: `))
  return isRepeat ? (counts as string).replace(/(^|; )counts\./g, '$1') : reason
}

export function formatTime(ms: number): string {
  return `${new Date(ms).toISOString().slice(0, 19).replace('T', ' ')}Z`
}

/** Rows in columns. The first `texts` columns and the last are text, and the rest are numbers. */
export function toTable(rows: readonly string[][], texts: number): string[] {
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
  )
  const pad = (cell: string, column: number) =>
    column < texts || column === widths.length - 1
      ? cell.padEnd(widths[column] ?? 0)
      : cell.padStart(widths[column] ?? 0)
  return rows.map((row) => row.map(pad).join('  ').trimEnd())
}
