/** A report as one HTML page, which has no script and loads nothing. The template escapes every value. */
import { html, raw } from 'hono/html'
import { printable } from '../util/terminal.js'
import { renderTimeline, renderTrend } from './page-charts.js'
import { format, renderMore, text } from './page-parts.js'
import { renderQuestion, renderTurn, renderTurns } from './page-turns.js'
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
import type { Overview, Party } from './report.js'
import { STYLE } from './report-style.js'
import type { RoundTrip } from './round-trips.js'
import { countBlocks, type RailCounts } from './tally.js'
import { formatTime } from './text.js'

const MAX_LISTED = 10
const MAX_ROWS = 100
const MAX_QUESTIONS = 50

interface Page {
  /** The source, period and filters. */
  readonly covers: string
  toLink(trip: RoundTrip): string | undefined
}

export async function renderPage(
  overview: Overview,
  trips: Iterable<RoundTrip>,
  { covers, toLink }: Page,
): Promise<string> {
  const { report, timeline, by, broken } = overview
  const { total, blocked, modified, failed, error, unpaired, unchecked } = report.roundTrips
  const { previous } = report
  const flows = tabulateFlows(report)
  const grouped = tabulateGroups(report)
  const worst = (parties: Party[]) => parties.filter((party) => party.blocked > 0)
  const directions = listUnpaired(report)
  const sampled = new Set(
    directions.flatMap(({ trips }) =>
      trips.slice(0, MAX_LISTED).map(({ roundTripId }) => roundTripId),
    ),
  )
  const [oneSided, loose, asking]: [RoundTrip[], RoundTrip[], RoundTrip[]] = [[], [], []]
  const isInPeriod = ({ start }: RoundTrip) => total > 0 && start >= timeline.first
  for (const trip of trips) {
    if (!isInPeriod(trip)) continue
    if (sampled.has(trip.id)) oneSided.push(trip)
    if (trip.conversationId === undefined && trip.status === 'blocked') loose.push(trip)
    if (trip.rows.some(({ ruling }) => ruling.verdict === 'ask')) asking.push(trip)
  }
  const newestFirst = (a: RoundTrip, b: RoundTrip) => b.start - a.start
  const questions = asking.sort(newestFirst).slice(0, MAX_QUESTIONS)
  const opened = [
    ...worst(report.conversations)
      .slice(0, MAX_LISTED)
      .map(({ id }) => id),
    ...questions.flatMap(({ conversationId }) => conversationId ?? []),
  ]
  const turns = new Map<unknown, RoundTrip[]>(opened.map((id) => [id, []]))
  for (const trip of turns.size > 0 ? trips : [])
    if (isInPeriod(trip)) turns.get(trip.conversationId)?.push(trip)
  for (const own of turns.values()) own.sort((a, b) => a.start - b.start)
  const figure = (label: string, number: number, tone: string) =>
    html`<div class="card"><b class="${number > 0 ? tone : ''}">${format(number)}</b> ${label} <small>${formatShare(number, total)}</small></div>`
  const linked = (trip: RoundTrip) =>
    toLink(trip) ? html`<a href="${toLink(trip)}">${text(trip.id)}</a>` : text(trip.id)

  const page = html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Guardrail report</title>
<style>${raw(STYLE)}</style>
<main>
<header><h1>Guardrail report</h1>
<p class="muted">${count(total, 'round trip')}${total > 0 && `, ${formatTime(timeline.first)} to ${formatTime(timeline.last)}`}. A round trip is one model call and its checks.<br>Read from ${text(covers)}.</p></header>
${report.warnings.map((warning) => html`<p class="card warning">Warning: ${text(warning)}.</p>`)}
<div class="figures">
${figure('blocked', blocked, 'block')}${figure('modified', modified, 'transform')}${figure('blocked by a broken rail', failed, 'error')}
${figure('let through unchecked by a broken rail', broken.failedOpen.length, 'error')}${figure('ended in an error', error, 'error')}${figure('checked in one direction only', unpaired, 'transform')}
</div>
${unchecked > 0 && html`<p class="card warning">${describeUnchecked(unchecked)}.</p>`}
${section('Required rails', report.required ?? [], (all) =>
  all.map((required) => [
    html`<p><b>${text(required.rail)}</b> ${text(describeRequired(required))}.</p>`,
    required.missed
      .slice(0, MAX_LISTED)
      .map((each) =>
        renderSample(Date.parse(each.time), text(each.roundTripId), each.conversationId),
      ),
    renderMore(required.missed.length - MAX_LISTED),
  ]),
)}
${total > 0 && renderTimeline(overview)}
${section('Rails', report.rails, (rails) => renderRails(overview, rails))}
${section(html`By ${text(by)}${grouped.isCompared && ', before → now'}`, grouped.rows, (all) => [
  table(
    [printable(by), ...grouped.headings],
    all
      .slice(0, MAX_ROWS)
      .map(({ name, cells, rail }) => [
        text(name),
        ...cells.map(breakable),
        rail ? html`<span class="name">${text(rail.name)}${rail.type}: ${rail.blocks}</span>` : '',
      ]),
  ),
  renderMore(all.length - MAX_ROWS),
])}
${
  previous &&
  section('Against the period before', [previous], () => [
    html`<p class="muted">${overview.periods}</p><p>${compareTotals(report, previous)}</p>`,
    previous.roundTrips.total > 0 &&
      table(
        ['Rail', 'checked', 'blocks', 'rewrites', 'errors'],
        compareRails(report, previous).map(({ rail, cells }) => [
          renderName(rail),
          ...cells.map((cell, at) =>
            rail.mode === 'monitor' && (at === 1 || at === 2)
              ? html`<span class="would">would ${at === 1 ? 'block' : 'rewrite'} ${breakable(cell)}</span>`
              : breakable(cell),
          ),
        ]),
      ),
  ])
}
${section('Flows from results into calls', flows.rows, (all) => [
  table(
    flows.headings,
    all
      .slice(0, MAX_ROWS)
      .map(({ from, to, cells }) => [
        text(from),
        html`<span class="name into">→ ${text(to)}</span>`,
        ...cells,
      ]),
  ),
  renderMore(all.length - MAX_ROWS),
])}
${section('Most blocked conversations', worst(report.conversations), (parties) => [
  parties
    .slice(0, MAX_LISTED)
    .map(
      (party) =>
        html`<details><summary>${renderParty(party)}</summary>${renderTurns(turns.get(party.id) ?? [], linked)}</details>`,
    ),
  renderMore(parties.length - MAX_LISTED),
])}
${section('Questions', questions, (all) => [
  all.map((trip) => renderQuestion(trip, linked, turns.get(trip.conversationId))),
  renderMore(asking.length - all.length, 'railtrace list --verdict ask'),
])}
${section('Blocked round trips with no conversation', loose, (all) => {
  const latest = all.toSorted((a, b) => b.start - a.start).slice(0, MAX_LISTED)
  return [
    latest.map((trip) => renderTurn(trip, linked)),
    renderMore(all.length - latest.length, 'railtrace list'),
  ]
})}
${section('Most blocked users', worst(report.users), (parties) => [
  parties.slice(0, MAX_LISTED).map((party) => html`<div class="line">${renderParty(party)}</div>`),
  renderMore(parties.length - MAX_LISTED),
])}
${section('Checked in one direction only', directions, (all) =>
  all.map(({ direction, heading, trips }) => [
    html`<h3>${heading}</h3>`,
    oneSided
      .filter(({ missing }) => missing === direction)
      .sort(newestFirst)
      .map((trip) => renderSample(trip.start, linked(trip), trip.conversationId)),
    renderMore(trips.length - MAX_LISTED),
  ]),
)}
</main>
</html>
`
  return String(await page)
}

/** A cell that may break only at its arrow. */
function breakable(cell: string) {
  return cell.split(/(?<=→) /).map((part, at) => html`${at > 0 && html` <wbr>`}${part}`)
}

function section<T>(title: unknown, items: T[], render: (items: T[]) => unknown) {
  return items.length > 0 && html`<section class="card"><h2>${title}</h2>${render(items)}</section>`
}

function table(headings: unknown[], rows: unknown[][]) {
  const cell = (value: unknown, column: number) =>
    column === 0
      ? html`<th scope="row">${value}</th>`
      : html`<td data-label="${headings[column]}">${value}</td>`
  return html`<table><thead><tr>${headings.map((heading) => html`<th>${heading}</th>`)}</tr></thead><tbody>${rows.map((row) => html`<tr>${row.map(cell)}</tr>`)}</tbody></table>`
}

function renderName({ name, type, mode }: RailCounts) {
  return html`${text(name)} <small>${text(type)}${mode === 'monitor' && ', monitor'}</small>`
}

function renderRails(overview: Overview, rails: RailCounts[]) {
  function toRow(rail: RailCounts) {
    const isMonitor = rail.mode === 'monitor'
    const counted = (value: number, tone: string, would?: string) =>
      value > 0 && isMonitor && would
        ? html`<span class="would">${would} ${format(value)}</span>`
        : html`<span class="${value > 0 ? tone : 'muted'}">${format(value)}</span>`
    return [
      renderName(rail),
      format(rail.checked),
      counted(countBlocks(rail), 'block', 'would block'),
      counted(rail.transform, 'transform', 'would rewrite'),
      counted(rail.error, 'error'),
      rail.p50Ms.toFixed(1),
      rail.p95Ms.toFixed(1),
      renderTrend(overview, rail),
    ]
  }
  const named = (rail: RailCounts) => html`<b>${text(rail.name)}</b> (${text(rail.type)})`
  return [
    table(
      [
        'Rail',
        'checked',
        'blocks',
        'rewrites',
        'errors',
        'p50 ms',
        'p95 ms',
        'blocks and errors over time',
      ],
      rails.map(toRow),
    ),
    listMonitors(overview.report).map(
      (rail) => html`<p>If enforced, ${named(rail)} ${describeForecast(rail)}</p>`,
    ),
    rails.map((rail) =>
      [
        ...describeErrors(overview, rail),
        ...describeQuestions(overview, rail),
        ...describeTokens(rail),
      ].map((said) => html`<p>${named(rail)} ${text(said)}.</p>`),
    ),
  ]
}

function renderSample(start: number, id: unknown, conversationId: string | null | undefined) {
  return html`<div class="sample"><small>${formatTime(start)}</small> <code>${id}</code> <small>${text(conversationId ?? '')}</small></div>`
}

function renderParty({ id, blocked, roundTrips }: Party) {
  return html`<code>${text(id)}</code><span><b class="block">${format(blocked)}</b> of ${format(roundTrips)} blocked</span>`
}
