/** A report as one HTML page, which has no script and loads nothing. The template escapes every value. */
import { html, raw } from 'hono/html'
import { printable } from '../util/terminal.js'
import { renderTimeline, renderTrend } from './page-charts.js'
import {
  compareRails,
  compareTotals,
  count,
  describeErrors,
  describeForecast,
  describeQuestions,
  describeTokens,
  describeUnchecked,
  formatShare,
  listMonitors,
  listUnpaired,
  tabulateGroups,
} from './phrases.js'
import type { Overview, Party } from './report.js'
import { STYLE } from './report-style.js'
import type { RoundTrip } from './round-trips.js'
import type { RailCounts } from './tally.js'
import { describeStatus, formatTime, toCells } from './text.js'

const MAX_LISTED = 10
const MAX_ROWS = 100
const MAX_TURNS = 50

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
  const grouped = tabulateGroups(report)
  const worst = (parties: Party[]) =>
    parties.filter((party) => party.blocked > 0).slice(0, MAX_LISTED)
  const turns = new Map<unknown, RoundTrip[]>(worst(report.conversations).map(({ id }) => [id, []]))
  const directions = listUnpaired(report)
  // The rarer direction comes first, and has at most half of the rows.
  const rare = directions.length > 1 ? directions[0]?.trips.slice(0, MAX_ROWS / 2) : undefined
  const samples = directions.map(({ trips }, at) =>
    rare && at === 0 ? rare : trips.slice(0, MAX_ROWS - (rare?.length ?? 0)),
  )
  const oneSided = new Map<string, RoundTrip | undefined>(
    samples.flat().map(({ roundTripId }) => [roundTripId, undefined]),
  )
  const loose: RoundTrip[] = []
  for (const trip of trips) {
    if (oneSided.has(trip.id)) oneSided.set(trip.id, trip)
    if (trip.start < timeline.first || total === 0) continue
    turns.get(trip.conversationId)?.push(trip)
    if (trip.conversationId === undefined && trip.status === 'blocked') loose.push(trip)
  }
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
        rail ? html`<span class="name">${text(rail.name)}: ${rail.blocks}</span>` : '',
      ]),
  ),
  renderMore(all.length - MAX_ROWS),
])}
${
  previous &&
  section('Against the period before', [previous], () => [
    html`<p>${compareTotals(report, previous)}</p>`,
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
${section('Most blocked conversations', worst(report.conversations), (parties) =>
  parties.map(
    (party) =>
      html`<details><summary>${renderParty(party)}</summary>${renderTurns(turns.get(party.id) ?? [], linked)}</details>`,
  ),
)}
${section('Blocked round trips with no conversation', loose, (all) => {
  const latest = all.toSorted((a, b) => b.start - a.start).slice(0, MAX_LISTED)
  return [
    latest.map((trip) => renderTurn(trip, linked)),
    renderMore(all.length - latest.length, 'railtrace list'),
  ]
})}
${section('Most blocked users', worst(report.users), (parties) => parties.map((party) => html`<div class="line">${renderParty(party)}</div>`))}
${section('Checked in one direction only', directions, (all) =>
  all.map(({ heading, trips }, at) => [
    html`<h3>${heading}</h3>`,
    html`<div class="samples">${samples[at]?.map(({ roundTripId, conversationId }) => html`<div><code>${linked(oneSided.get(roundTripId) as RoundTrip)}</code> <small>${text(conversationId ?? '')}</small></div>`)}</div>`,
    renderMore(trips.length - (samples[at]?.length ?? 0)),
  ]),
)}
</main>
</html>
`
  return String(await page)
}

/** Someone else's text, which cannot reorder what stands around it. */
function text(value: unknown) {
  return html`<bdi>${printable(value)}</bdi>`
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

function renderMore(number: number, command = 'railtrace report --json') {
  return (
    number > 0 &&
    html`<p class="muted">and ${format(number)} more: <code>${command}</code> lists them all</p>`
  )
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
      counted(rail.block, 'block', 'would block'),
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
      [...describeErrors(overview, rail), ...describeQuestions(rail), ...describeTokens(rail)].map(
        (said) => html`<p>${named(rail)} ${text(said)}.</p>`,
      ),
    ),
  ]
}

function renderParty({ id, blocked, roundTrips }: Party) {
  return html`<code>${text(id)}</code><span><b class="block">${format(blocked)}</b> of ${format(roundTrips)} blocked</span>`
}

/** Of a long conversation, its blocked turns and as many of the first as fit. Each gap is marked. */
function renderTurns(all: RoundTrip[], linked: (trip: RoundTrip) => unknown) {
  const isBlocked = ({ status }: RoundTrip) => Number(status === 'blocked')
  const inOrder = all.toSorted((a, b) => a.start - b.start)
  const shown = new Set(inOrder.toSorted((a, b) => isBlocked(b) - isBlocked(a)).slice(0, MAX_TURNS))
  let skipped = 0
  return inOrder.map((trip, at) => {
    if (shown.has(trip)) return renderTurn(trip, linked)
    skipped++
    const next = inOrder[at + 1]
    if (next && !shown.has(next)) return ''
    const gap = html`<p class="gap muted">${count(skipped, 'turn')} not shown: <code>railtrace show</code> has all</p>`
    skipped = 0
    return gap
  })
}

function renderTurn(trip: RoundTrip, linked: (trip: RoundTrip) => unknown) {
  const tone = trip.status !== 'blocked' ? '' : trip.failed ? 'error' : 'block'
  const rows = trip.rows.map((row) => {
    const { arrow, type, name, verdict, time, reason } = toCells(row)
    const { mode, verdict: own } = row.ruling
    const would = mode === 'monitor' && ['block', 'transform', 'ask'].includes(own)
    return html`<li><span>${arrow} ${type}</span><span>${text(name)}</span><span class="${would ? 'would' : own}">${would ? `would ${own}` : verdict}</span><span class="muted">${time}</span><span class="reason">${reason && text(reason)}</span></li>`
  })
  return html`<div class="turn"><b class="${tone}">${text(describeStatus(trip))}</b> <small>${formatTime(trip.start)} · ${linked(trip)}</small><ul>${rows}</ul></div>`
}

function format(number: number): string {
  return number.toLocaleString('en')
}
