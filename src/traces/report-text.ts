/** A report as a summary that fits a screen. */
import { printable } from '../util/terminal.js'
import { truncate } from '../util/text.js'
import type { Overview, Party, RailCounts, Report } from './report.js'
import { createPaint, formatTime } from './text.js'

const MAX_RAILS = 12
const MAX_LISTED = 3
const BARS = '·▁▂▃▄▅▆▇█'

export function renderReport({ report, timeline, trends }: Overview, colour: boolean): string {
  const { roundTrips, rails, unpaired } = report
  const paint = createPaint(colour)
  const bold = (text: string) => paint('bold', text)
  const statuses = (['passed', 'modified', 'blocked', 'cancelled', 'rejected', 'error'] as const)
    .filter((status) => roundTrips[status] > 0)
    .map(
      (status) =>
        `${roundTrips[status]} ${status} (${formatShare(roundTrips[status], roundTrips.total)})`,
    )
  const [head = '', ...body] = toTable([
    [
      'rail',
      'type',
      'checked',
      'block',
      'transform',
      'error',
      'p50 ms',
      'p95 ms',
      `blocks and errors per ${timeline.step.label}`,
    ],
    ...rails
      .slice(0, MAX_RAILS)
      .map((rail) => [
        shortened(rail.name) + (rail.mode === 'monitor' ? ' (monitor)' : ''),
        shortened(rail.type),
        ...[rail.checked, rail.block, rail.transform, rail.error].map(String),
        rail.p50Ms.toFixed(1),
        rail.p95Ms.toFixed(1),
        toSparkline(trends.get(rail) ?? []),
      ]),
  ])
  const listParties = (title: string, parties: Party[]) =>
    list(
      bold(title),
      parties.filter(({ blocked }) => blocked > 0),
      ({ id, blocked, roundTrips }) => `${blocked} of ${roundTrips}  ${printable(id)}`,
    )
  const sections = [
    [
      `${bold(countRoundTrips(roundTrips.total))}, ${formatTime(timeline.first)} to ${formatTime(timeline.last)}`,
      `  ${statuses.join(', ')}`,
      ...(roundTrips.failed > 0
        ? [`  ${paint('magenta', `${roundTrips.failed} of the blocks came from a broken rail`)}`]
        : []),
    ],
    rails.length > 0 ? [bold(head), ...body, ...more(rails.length - MAX_RAILS)] : [],
    listMonitors(report)
      .slice(0, MAX_LISTED)
      .map(
        (rail) =>
          `If enforced, ${shortened(rail.name)} (${shortened(rail.type)}) would block ${describeHits(rail)}.`,
      ),
    listParties('Most blocked conversations', report.conversations),
    listParties('Most blocked users', report.users),
    list(
      bold('Checked in one direction only'),
      unpaired,
      ({ roundTripId, conversationId, missing }) =>
        printable(
          `no ${missing} check  round trip ${roundTripId}${conversationId ? `  conversation ${conversationId}` : ''}`,
        ),
    ),
  ]
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => `${lines.join('\n')}\n`)
    .join('\n')
}

export function listMonitors({ rails }: Report): RailCounts[] {
  return rails.filter(({ mode }) => mode === 'monitor')
}

export function describeHits({ block, checked }: RailCounts): string {
  return `${block} of ${countRoundTrips(checked)} (${formatShare(block, checked)})`
}

function countRoundTrips(count: number): string {
  return `${count} round trip${count === 1 ? '' : 's'}`
}

export function formatShare(part: number, whole: number): string {
  const percent = (100 * part) / (whole || 1)
  return percent > 0 && percent < 0.1 ? '<0.1%' : `${percent.toFixed(1)}%`
}

function list<T>(title: string, items: readonly T[], describe: (item: T) => string): string[] {
  const lines = items.slice(0, MAX_LISTED).map((item) => `  ${describe(item)}`)
  return items.length > 0 ? [title, ...lines, ...more(items.length - MAX_LISTED)] : []
}

function more(count: number): string[] {
  return count > 0 ? [`  and ${count} more; --json has all`] : []
}

function shortened(text: string): string {
  return printable(truncate(text, 30))
}

function toSparkline(counts: readonly number[]): string {
  const most = Math.max(...counts)
  return most > 0 ? counts.map((count) => BARS[Math.ceil((8 * count) / most)]).join('') : ''
}

/** The first two columns and the last are text. The rest are numbers. */
function toTable(rows: string[][]): string[] {
  const width = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0))
  const pad = (cell: string, column: number, { length }: string[]) =>
    column < 2 || column === length - 1 ? cell.padEnd(width(column)) : cell.padStart(width(column))
  return rows.map((row) => row.map(pad).join('  ').trimEnd())
}
