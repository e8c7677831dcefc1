/** The charts of the report's page. */
import { html } from 'hono/html'
import type { Overview } from './report.js'
import { formatTime } from './text.js'

/** How many times the axis names on a wide screen. A phone shows every second one. */
const MAX_LABELS = 8
const DAY = 86_400_000

export function renderTimeline({ report, timeline: { step } }: Overview) {
  const buckets = report.timeline
  const most = Math.max(...buckets.map(({ blocked, error }) => blocked + error))
  const every = Math.ceil(buckets.length / MAX_LABELS)
  let lastDay = ''
  const columns = buckets.map(({ start, total, blocked, error }, at) => {
    const [day, clock] = [start.slice(5, 10), start.slice(11, 16)]
    const isOnPhone = at % (2 * every) === 0
    const date = isOnPhone && day !== lastDay && (lastDay = day)
    const label = step.ms >= DAY ? day : html`${clock}${date && html`<br>${date}`}`
    const sum = blocked + error
    const title = `${formatTime(Date.parse(start)).replace(/:00Z$/, 'Z')}: ${blocked} of ${total} blocked, ${error} ended in an error`
    return html`<i title="${title}"><span class="bar" style="height:${(100 * sum) / (most || 1)}%">${sum > 0 && html`<small class="${sum === most ? 'peak' : ''}">${sum}</small>`}<u class="errors" style="flex:${error}"></u><u style="flex:${blocked}"></u></span>${at % every === 0 && html`<time class="${isOnPhone ? '' : 'wide'}" datetime="${start}">${label}</time>`}</i>`
  })
  return html`<section class="card"><h2>Blocks and errors per ${step.label}</h2>
<div class="chart timeline" role="img" aria-label="Round trips that were blocked or ended in an error, at most ${most} in ${step.label}">${columns}</div>
<p class="legend muted"><u></u> blocked <u class="errors"></u> ended in an error, such as the model's. Times are in UTC.</p></section>`
}

export function renderTrend(hits: readonly number[], isMonitor: boolean) {
  const most = Math.max(...hits, 1)
  return html`<div class="chart trend ${isMonitor ? 'monitor' : ''}">${hits.map((count) => html`<u style="height:${(100 * count) / most}%"></u>`)}</div>`
}
