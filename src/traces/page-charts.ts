/** The charts of the report's page. */
import { html } from 'hono/html'
import type { Overview } from './report.js'
import type { RailCounts } from './tally.js'
import { formatTime } from './text.js'

/** How many times the axis names on a wide screen. A phone shows every second one. */
const MAX_LABELS = 8
const MAX_RANGES = 3
const DAY = 86_400_000

export function renderTimeline({ report, timeline, broken }: Overview) {
  const { step } = timeline
  const [failed, failedOpen] = [timeline.count(broken.failed), timeline.count(broken.failedOpen)]
  const buckets = report.timeline.map((bucket, at) => ({
    ...bucket,
    blocked: bucket.blocked - (failed[at] ?? 0),
    broke: (failed[at] ?? 0) + (failedOpen[at] ?? 0),
  }))
  const most = Math.max(...buckets.map(({ blocked, broke, error }) => blocked + broke + error))
  const every = Math.ceil(buckets.length / MAX_LABELS)
  let lastDay = ''
  const columns = buckets.map(({ start, total, blocked, broke, error }, at) => {
    const [day, clock] = [start.slice(5, 10), start.slice(11, 16)]
    const isOnPhone = at % (2 * every) === 0
    const date = isOnPhone && day !== lastDay && (lastDay = day)
    const label = step.ms >= DAY ? day : html`${clock}${date && html`<br>${date}`}`
    const sum = blocked + broke + error
    const title = `${toMinute(Date.parse(start))}: ${blocked} of ${total} blocked, ${broke} had a broken rail, ${error} ended in an error`
    return html`<i title="${title}"><span class="bar" style="height:${(100 * sum) / (most || 1)}%">${sum > 0 && html`<small class="${sum === most ? 'peak' : ''}">${sum}</small>`}<u class="errors" style="flex:${error}"></u><u class="broken" style="flex:${broke}"></u><u style="flex:${blocked}"></u></span>${at % every === 0 && html`<time class="${isOnPhone ? '' : 'wide'}" datetime="${start}">${label}</time>`}</i>`
  })
  return html`<section class="card"><h2>Blocks and errors per ${step.label}</h2>
<div class="chart timeline" role="img" aria-label="Round trips that were blocked, had a broken rail or ended in an error, at most ${most} in ${step.label}">${columns}</div>
<p class="legend muted"><u></u> blocked <u class="broken"></u> a rail broke <u class="errors"></u> ended in an error, such as the model's. Times are in UTC.</p></section>`
}

/** One rail's blocks and errors over time, and in words when most of them were. */
export function renderTrend(overview: Overview, rail: RailCounts) {
  const { times, timeline } = overview
  const own = times.get(rail)
  const blocks = timeline.count(own?.blocks ?? [])
  const errors = timeline.count([...(own?.errors.values() ?? [])].flat())
  const blocked = rail.mode === 'monitor' ? 'would block' : 'blocked'
  const steps = blocks.map((block, at) => {
    const error = errors[at] ?? 0
    const said = [block > 0 && `${blocked} ${block}`, error > 0 && `broke ${error}`].filter(Boolean)
    const title = `${toMinute(timeline.toStart(at))}: ${said.join(', ') || 'none'}`
    return { block, error, sum: block + error, title }
  })
  const sums = steps.map(({ sum }) => sum)
  const most = Math.max(0, ...sums)
  if (most === 0) return ''
  const label = steps.flatMap(({ sum, title }) => (sum > 0 ? title : [])).join('; ')
  const bars = steps.map(
    ({ block, error, title }) =>
      html`<span title="${title}"><u class="broken" style="height:${(100 * error) / most}%"></u><u style="height:${(100 * block) / most}%"></u></span>`,
  )
  return html`<div class="chart trend ${rail.mode}" role="img" aria-label="${label}">${bars}</div><small>up to ${most} per ${timeline.step.label}${describePeaks(overview, blocks.some(Boolean) ? blocks : errors)}</small>`
}

/** Describes the ranges of time with at least half the count of the busiest step. An even spread has no peaks. */
function describePeaks({ timeline }: Overview, sums: readonly number[]): string {
  const most = Math.max(...sums)
  const isHigh = (at: number) => (sums[at] ?? 0) >= most / 2
  const isLong = timeline.last - timeline.first > DAY
  const toLabel = (at: number) => toMinute(timeline.toStart(at)).slice(isLong ? 5 : 11, 16)
  const ranges = [...sums.keys()]
    .filter((at) => isHigh(at) && !isHigh(at - 1))
    .map((from) => {
      let to = from
      while (isHigh(to)) to++
      return { from, to, isPeak: sums.slice(from, to).includes(most) }
    })
  const shown =
    ranges.length > MAX_RANGES ? ranges.filter(({ isPeak }) => isPeak).slice(0, 1) : ranges
  const inShown = shown.flatMap(({ from, to }) => sums.slice(from, to))
  const sum = (counts: readonly number[]) => counts.reduce((a, b) => a + b, 0)
  const isEven =
    sums.length > 3 && (inShown.length > 0.6 * sums.length || sum(inShown) < sum(sums) / 3)
  return isEven
    ? ''
    : `, most at ${shown.map(({ from, to }) => `${toLabel(from)}–${toLabel(to)}`).join(', ')}`
}

function toMinute(ms: number): string {
  return formatTime(ms).replace(/:00Z$/, 'Z')
}
