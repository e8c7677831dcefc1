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
import { type Overview, SAMPLED } from './report.js'
import { STYLE } from './report-style.js'
import { countBlocks, type RailCounts } from './tally.js'
import { formatTime } from './text.js'
import { sumRuns } from './timeline.js'
import { type Head, ORDERS, type Party, type Picked, type Traffic } from './traffic.js'

export const MAX_LISTED = 10
const MAX_ROWS = 100
const MAX_QUESTIONS = 50

interface Page {
  /** The source, period and filters. */
  readonly covers: string
  toLink(trip: Picked): string | undefined
}

export async function renderPage(
  overview: Overview,
  traffic: Traffic,
  { covers, toLink }: Page,
): Promise<string> {
  const { report, timeline, by, broken, totals } = overview
  const { total, blocked, modified, failed, error, unpaired, unchecked } = report.roundTrips
  const { previous } = report
  const flows = tabulateFlows(report)
  const grouped = tabulateGroups(report)
  const worst = ({ items, total }: Head<Party>) => items.slice(0, total)
  const directions = listUnpaired(overview)
  const readLatest = async (kind: keyof typeof SAMPLED, limit: number) =>
    totals[kind] > 0 ? traffic.read(await traffic.pick(SAMPLED[kind], 'newest', limit)) : []
  const questions = await readLatest('asking', MAX_QUESTIONS)
  const loose = await readLatest('loose', MAX_LISTED)
  const opened = [
    ...worst(report.conversations).map(({ id }) => id),
    ...questions.flatMap(({ conversationId }) => conversationId ?? []),
  ]
  const turns = await traffic.read(await traffic.pickTurns(opened))
  const listTurns = (id: string | undefined) => turns.filter((turn) => turn.conversationId === id)
  const figure = (label: string, number: number, tone: string) =>
    html`<div class="card"><b class="${number > 0 ? tone : ''}">${format(number)}</b> ${label} <small>${formatShare(number, total)}</small></div>`
  const linked = (trip: Picked) =>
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
${figure('let through unchecked by a broken rail', sumRuns(broken.failedOpen).count, 'error')}${figure('ended in an error', error, 'error')}${figure('checked in one direction only', unpaired, 'transform')}
</div>
${unchecked > 0 && html`<p class="card warning">${describeUnchecked(unchecked)}.</p>`}
${section('Required rails', report.required ?? [], (all) =>
  all.map((required) => [
    html`<p><b>${text(required.rail)}</b> ${text(describeRequired(required))}.</p>`,
    required.missed.items.map((each) =>
      renderSample(Date.parse(each.time), text(each.roundTripId), each.conversationId),
    ),
    renderMore(required.missed.total - MAX_LISTED),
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
  parties.map(
    (party) =>
      html`<details><summary>${renderParty(party)}</summary>${renderTurns(listTurns(party.id), linked)}</details>`,
  ),
  renderMore(report.conversations.total - MAX_LISTED),
])}
${section('Questions', questions, (all) => [
  all.map((trip) => renderQuestion(trip, linked, listTurns(trip.conversationId))),
  renderMore(totals.asking - all.length, 'railtrace list --verdict ask'),
])}
${section('Blocked round trips with no conversation', loose, (latest) => [
  latest.map((trip) => renderTurn(trip, linked)),
  renderMore(totals.loose - latest.length, 'railtrace list'),
])}
${section('Most blocked users', worst(report.users), (parties) => [
  parties.map((party) => html`<div class="line">${renderParty(party)}</div>`),
  renderMore(report.users.total - MAX_LISTED),
])}
${section('Checked in one direction only', directions, (all) =>
  all.map(({ heading, trips }) => [
    html`<h3>${heading}</h3>`,
    trips.items
      .toSorted(ORDERS.newest)
      .map((trip) => renderSample(trip.start, linked(trip), trip.conversationId)),
    renderMore(trips.total - MAX_LISTED),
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
