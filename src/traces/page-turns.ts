/** Round trips on the report's page. */
import { html } from 'hono/html'
import { renderMore, text } from './page-parts.js'
import type { RoundTrip } from './round-trips.js'
import { describeEvents, describeSource, describeStatus, formatTime, toCells } from './text.js'
import { describeFold, foldTurns, indexSources } from './turns.js'

const MAX_EVENTS = 50

export type Link = (trip: RoundTrip) => unknown

/** `trips` are in order. If there are more events than fit, the blocks are shown first. */
export function renderTurns(trips: readonly RoundTrip[], linked: Link) {
  const { items, events } = foldTurns(trips)
  const findSource = indexSources(trips)
  const isBlocked = ({ trip }: (typeof events)[number]) => Number(trip.status === 'blocked')
  const left = new Set<unknown>(
    events.toSorted((a, b) => isBlocked(b) - isBlocked(a)).slice(MAX_EVENTS),
  )
  const listed = events
    .filter((event) => !left.has(event))
    .map(({ number, trip }) => html`<li>turn ${number}: ${text(describeEvents(trip))}</li>`)
  return [
    listed.length > 0 && html`<ul class="events">${listed}</ul>`,
    items.map((item, at) =>
      'trip' in item
        ? !left.has(item) && renderTurn(item.trip, linked, trips, findSource)
        : !left.has(items[at - 1]) && html`<p class="gap muted">${describeFold(item)}</p>`,
    ),
    renderMore(left.size, 'railtrace show'),
  ]
}

/** `turns` are all the round trips of its conversation, in order. */
export function renderTurn(
  trip: RoundTrip,
  linked: Link,
  turns: readonly RoundTrip[] = [],
  findSource = indexSources(turns),
) {
  const number = turns.findIndex(({ id }) => id === trip.id) + 1
  const tone = trip.status !== 'blocked' ? '' : trip.failed ? 'error' : 'block'
  const rows = trip.rows.map((row) => {
    const { arrow, type, name, verdict, time, reason, tool } = toCells(row)
    const { mode, verdict: own } = row.ruling
    const would = mode === 'monitor' && ['block', 'transform', 'ask'].includes(own)
    return html`<li><span>${arrow} ${type}</span><span>${text(name)}</span><span class="${would ? 'would' : own}">${would ? `would ${own}` : verdict}</span><span class="muted">${time}</span><span class="reason">${reason && text(tool + reason + describeSource(findSource(trip, row), true))}</span></li>`
  })
  return html`<div class="turn"><b class="${tone}">${text(describeStatus(trip))}</b> <small>${number > 0 && `turn ${number} · `}${formatTime(trip.start)} · ${linked(trip)}</small><ul>${rows}</ul></div>`
}

export function renderQuestion(trip: RoundTrip, linked: Link, turns?: readonly RoundTrip[]) {
  const own = trip.rows.filter(
    ({ ruling }) => ruling.verdict === 'ask' || ruling.type === 'approval',
  )
  const tools = new Set(own.map(({ ruling }) => ruling.tool).filter(Boolean))
  const answers = new Set(
    own.map(({ ruling }) => ruling.verdict).filter((verdict) => verdict !== 'ask'),
  )
  return html`<details><summary><span>${text([...tools].join(', '))} <small>${formatTime(trip.start)} · ${text(trip.conversationId ?? 'no conversation')}</small></span><span>${text([...answers].join(', ') || 'no answer')}</span></summary>${renderTurn(trip, linked, turns)}</details>`
}
