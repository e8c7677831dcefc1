/** A report as one HTML page, which has no script and loads nothing. The template escapes every value. */
import { html, raw } from 'hono/html'
import { printable } from '../util/terminal.js'
import type { Overview, Party, RailCounts } from './report.js'
import { STYLE } from './report-style.js'
import { describeHits, formatShare, listMonitors } from './report-text.js'
import type { RoundTrip } from './round-trips.js'
import { describeStatus, formatTime, toCells } from './text.js'

const MAX_LISTED = 10
const MAX_TURNS = 50

export async function renderPage(overview: Overview, trips: Iterable<RoundTrip>): Promise<string> {
  const { report, timeline } = overview
  const { total, blocked, modified, failed, unpaired } = report.roundTrips
  const worst = (parties: Party[]) =>
    parties.filter((party) => party.blocked > 0).slice(0, MAX_LISTED)
  const turns = new Map(
    worst(report.conversations).map(({ id }) => [id as string | undefined, [] as RoundTrip[]]),
  )
  for (const trip of trips) turns.get(trip.conversationId)?.push(trip)
  const figure = (label: string, count: number, tone: string) =>
    html`<div class="card"><b class="${count > 0 ? tone : ''}">${format(count)}</b> ${label} <small>${formatShare(count, total)}</small></div>`

  const page = html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Guardrail report</title>
<style>${raw(STYLE)}</style>
<main>
<h1>Guardrail report</h1>
<p class="muted">${format(total)} round trip${total !== 1 && 's'}${total > 0 && `, ${formatTime(timeline.first)} to ${formatTime(timeline.last)}`}. A round trip is one model call and its checks.</p>
${report.warnings.map((warning) => html`<p class="card warning">These counts may be incomplete: ${printable(warning)}.</p>`)}
<div class="figures">
${figure('blocked', blocked, 'block')}${figure('modified', modified, 'transform')}
${figure('blocked by a broken rail', failed, 'error')}${figure('checked in one direction only', unpaired, 'transform')}
</div>
${total > 0 && renderTimeline(overview)}
${section('Rails', report.rails, (rails) => renderRails(overview, rails))}
${section('Most blocked conversations', worst(report.conversations), (parties) =>
  parties.map(
    (party) =>
      html`<details><summary>${renderParty(party)}</summary>${renderTurns(turns.get(party.id) ?? [])}</details>`,
  ),
)}
${section('Most blocked users', worst(report.users), (parties) => parties.map((party) => html`<div class="line">${renderParty(party)}</div>`))}
${section('Checked in one direction only', report.unpaired, (all) => [
  all
    .slice(0, MAX_LISTED)
    .map(
      ({ roundTripId, conversationId, missing }) =>
        html`<div class="line"><span><code>${printable(roundTripId)}</code> <span class="muted">${printable(conversationId ?? '')}</span></span><span>no ${missing} check</span></div>`,
    ),
  all.length > MAX_LISTED && html`<p class="muted">and ${format(all.length - MAX_LISTED)} more</p>`,
])}
</main>
</html>
`
  return String(await page)
}

function section<T>(title: string, items: T[], render: (items: T[]) => unknown) {
  return items.length > 0 && html`<section class="card"><h2>${title}</h2>${render(items)}</section>`
}

function renderTimeline({ report, timeline }: Overview) {
  const buckets = report.timeline
  const most = Math.max(...buckets.map(({ blocked }) => blocked))
  const at = (index: number) =>
    formatTime(Date.parse(buckets.at(index)?.start ?? '')).replace(/:00Z$/, 'Z')
  return html`<section class="card"><h2>Blocks per ${timeline.step.label}</h2>
<div class="chart" role="img" aria-label="Blocked round trips over time, at most ${most} in ${timeline.step.label}">${buckets.map(
    ({ total, blocked }, index) =>
      html`<i title="${at(index)}: ${blocked} of ${total} blocked" style="height:${(100 * blocked) / (most || 1)}%">${blocked > 0 && html`<small class="${blocked === most ? 'peak' : ''}">${format(blocked)}</small>`}</i>`,
  )}</div>
<div class="axis muted" style="max-width:${Math.max(260, 67 * buckets.length)}px"><span>${at(0)}</span><span>${buckets.length > 1 && at(-1)}</span></div></section>`
}

function renderRails({ report, trends }: Overview, rails: RailCounts[]) {
  const count = (label: string, value: number, tone = '') =>
    html`<td data-label="${label}" class="${value > 0 ? tone : 'muted'}">${format(value)}</td>`
  function renderRail(rail: RailCounts) {
    const trend = trends.get(rail) ?? []
    const most = Math.max(...trend, 1)
    return html`<tr><th scope="row">${printable(rail.name)} <small>${printable(rail.type)}${rail.mode === 'monitor' && ', monitor'}</small></th>
${count('checked', rail.checked)}${count('blocks', rail.block, 'block')}${count('rewrites', rail.transform, 'transform')}${count('errors', rail.error, 'error')}
<td data-label="p50 ms">${rail.p50Ms.toFixed(1)}</td><td data-label="p95 ms">${rail.p95Ms.toFixed(1)}</td>
<td class="trend"><div class="chart">${trend.map((hits) => html`<i style="height:${(100 * hits) / most}%"></i>`)}</div></td></tr>`
  }
  const headings = [
    'Rail',
    'Checked',
    'Blocks',
    'Rewrites',
    'Errors',
    'p50 ms',
    'p95 ms',
    'Blocks and errors over time',
  ]
  return html`<table><thead><tr>${headings.map((text) => html`<th>${text}</th>`)}</tr></thead><tbody>${rails.map(renderRail)}</tbody></table>
${listMonitors(report).map((rail) => html`<p>If enforced, <b>${printable(rail.name)}</b> would block ${describeHits(rail)}.</p>`)}`
}

function renderParty({ id, blocked, roundTrips }: Party) {
  return html`<code>${printable(id)}</code><span><b class="block">${format(blocked)}</b> of ${format(roundTrips)} blocked</span>`
}

/** Of a long conversation, its blocked turns and as many of the first as fit. */
function renderTurns(all: RoundTrip[]) {
  const byTime = (a: RoundTrip, b: RoundTrip) => a.start - b.start
  const isBlocked = ({ status }: RoundTrip) => Number(status === 'blocked')
  const shown = all
    .sort((a, b) => isBlocked(b) - isBlocked(a) || byTime(a, b))
    .slice(0, MAX_TURNS)
    .sort(byTime)
  const turns = shown.map((trip) => {
    const tone = trip.status !== 'blocked' ? '' : trip.failed ? 'error' : 'block'
    const rows = trip.rows.map((row) => {
      const { arrow, type, name, verdict, time, reason } = toCells(row)
      return html`<li><span>${arrow} ${type}</span><span>${name}</span><span class="${row.finding.verdict}">${verdict}</span><span class="muted">${time}</span><span class="reason">${reason}</span></li>`
    })
    return html`<div class="turn"><b class="${tone}">${printable(describeStatus(trip))}</b> <small>${formatTime(trip.start)} · ${printable(trip.id)}</small><ul>${rows}</ul></div>`
  })
  return html`${turns}${all.length > shown.length && html`<p class="muted">and ${format(all.length - shown.length)} more turns</p>`}`
}

function format(count: number): string {
  return count.toLocaleString('en')
}
