/** A report as a summary that fits a screen. */
import { printable } from '../util/terminal.js'
import { truncate } from '../util/text.js'
import {
  compareRails,
  compareTotals,
  count,
  describeErrors,
  describeForecast,
  describeQuestions,
  describeRequired,
  describeTokens,
  describeUnchecked,
  formatShare,
  listMonitors,
  listUnpaired,
  tabulateFlows,
  tabulateGroups,
} from './phrases.js'
import type { Overview } from './report.js'
import { countBlocks, type RailCounts } from './tally.js'
import { createPaint, formatTime, toTable } from './text.js'
import { sumRuns } from './timeline.js'
import type { Head, Party } from './traffic.js'

const MAX_RAILS = 12
const MAX_GROUPS = 20
const MAX_FLOWS = 10
export const MAX_LISTED = 3
const BARS = '·▁▂▃▄▅▆▇█'

export function renderReport(overview: Overview, colour: boolean): string {
  const { report, by, timeline, broken } = overview
  const { roundTrips, rails, groups, previous } = report
  const grouped = tabulateGroups(report)
  const flows = tabulateFlows(report)
  const compared = previous ? compareRails(report, previous) : []
  const failedOpen = sumRuns(broken.failedOpen).count
  const paint = createPaint(colour)
  const bold = (text: string) => paint('bold', text)
  const statuses = (['passed', 'modified', 'blocked', 'cancelled', 'rejected', 'error'] as const)
    .filter((status) => roundTrips[status] > 0)
    .map(
      (status) =>
        `${roundTrips[status]} ${status} (${formatShare(roundTrips[status], roundTrips.total)})`,
    )
  const headed = (rows: string[][], texts: number) =>
    toTable(rows, texts).map((line, at) => (at === 0 ? bold(line) : line))
  const table = headed(
    [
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
          nameOf(rail),
          shortened(rail.type),
          ...[rail.checked, countBlocks(rail), rail.transform, rail.error].map(String),
          rail.p50Ms.toFixed(1),
          rail.p95Ms.toFixed(1),
          toSparkline(overview, rail),
        ]),
    ],
    2,
  )
  const listParties = (title: string, { items, total }: Head<Party>) =>
    list(
      bold(title),
      { items: items.slice(0, total), total },
      ({ id, blocked, roundTrips }) => `${blocked} of ${roundTrips}  ${printable(id)}`,
    )
  const sections = [
    [
      `${bold(count(roundTrips.total, 'round trip').replace(/,/g, ''))}, ${formatTime(timeline.first)} to ${formatTime(timeline.last)}`,
      `  ${statuses.join(', ')}`,
      ...(roundTrips.failed > 0
        ? [`  ${paint('magenta', `${roundTrips.failed} of the blocks came from a broken rail`)}`]
        : []),
      ...(roundTrips.unchecked > 0 ? [`  ${describeUnchecked(roundTrips.unchecked)}`] : []),
      ...(failedOpen > 0
        ? [`  ${paint('magenta', `${failedOpen} went on unchecked by a broken rail`)}`]
        : []),
    ],
    ...(report.required ?? []).map((required) => [
      `${bold(shortened(required.rail))} ${printable(describeRequired(required))}`,
      ...list('', required.missed, ({ time, roundTripId, conversationId }) =>
        printable(
          `${formatTime(Date.parse(time))}  round trip ${roundTripId}${conversationId ? `  conversation ${conversationId}` : ''}`,
        ),
      ).slice(1),
    ]),
    rails.length > 0 ? [...table, ...more(rails.length - MAX_RAILS)] : [],
    listMonitors(report)
      .slice(0, MAX_LISTED)
      .map(
        (rail) =>
          `If enforced, ${shortened(rail.name)} (${shortened(rail.type)}) ${describeForecast(rail)}`,
      ),
    rails
      .slice(0, MAX_RAILS)
      .flatMap((rail) =>
        [
          ...describeErrors(overview, rail).slice(0, MAX_LISTED),
          ...describeQuestions(overview, rail),
          ...describeTokens(rail),
        ].map((text) => `${shortened(rail.name)} (${shortened(rail.type)}) ${printable(text)}.`),
      ),
    groups
      ? [
          ...headed(
            [
              [printable(by), ...grouped.headings],
              ...grouped.rows
                .slice(0, MAX_GROUPS)
                .map(({ name, cells, rail }) => [
                  shortened(name),
                  ...cells,
                  rail ? `${shortened(rail.name)}${printable(rail.type)}: ${rail.blocks}` : '',
                ]),
            ],
            1,
          ),
          ...more(groups.length - MAX_GROUPS),
        ]
      : [],
    previous
      ? [
          `${bold('Against the period before')}: ${compareTotals(report, previous)}`,
          `  ${overview.periods}`,
          ...headed(
            [
              ['rail', 'type', 'checked', 'block', 'transform', 'error', ''],
              ...compared
                .slice(0, MAX_RAILS)
                .map(({ rail, cells }) => [nameOf(rail), shortened(rail.type), ...cells, '']),
            ],
            2,
          ).filter(() => compared.length > 0),
        ]
      : [],
    flows.rows.length > 0
      ? [
          ...headed(
            [
              [...flows.headings, ''],
              ...flows.rows
                .slice(0, MAX_FLOWS)
                .map(({ from, to, cells }) => [printable(from), printable(to), ...cells, '']),
            ],
            2,
          ),
          ...more(flows.rows.length - MAX_FLOWS),
        ]
      : [],
    listParties('Most blocked conversations', report.conversations),
    listParties('Most blocked users', report.users),
    ...listUnpaired(overview).map(({ direction, heading, trips }) =>
      list(bold(heading), trips, ({ id, conversationId }) =>
        printable(
          `no ${direction} check  round trip ${id}${conversationId ? `  conversation ${conversationId}` : ''}`,
        ),
      ),
    ),
  ]
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => `${lines.join('\n')}\n`)
    .join('\n')
}

function list<T>(
  title: string,
  { items, total }: Pick<Head<T>, 'items' | 'total'>,
  describe: (item: T) => string,
): string[] {
  const lines = items.map((item) => `  ${describe(item)}`)
  return total > 0 ? [title, ...lines, ...more(total - items.length)] : []
}

function more(count: number): string[] {
  return count > 0 ? [`  and ${count} more; --json has all`] : []
}

function nameOf({ name, mode }: RailCounts): string {
  return shortened(name) + (mode === 'monitor' ? ' (monitor)' : '')
}

function shortened(text: string): string {
  return printable(truncate(text, 30))
}

function toSparkline({ times, timeline }: Overview, rail: RailCounts): string {
  const { blocks = [], errors = [] } = times.get(rail) ?? {}
  const counts = timeline.count([blocks, ...errors.values()].flat())
  const most = Math.max(...counts)
  return most > 0 ? counts.map((count) => BARS[Math.ceil((8 * count) / most)]).join('') : ''
}
