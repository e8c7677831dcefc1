/** What a report says in words, the same in the terminal and on the page. */
import type { Report } from './report.js'
import type { Counts, RailCounts } from './tally.js'
import { formatTime } from './text.js'

export function count(number: number, noun: string): string {
  return `${number.toLocaleString('en')} ${noun}${number === 1 ? '' : 's'}`
}

export function formatShare(part: number, whole: number): string {
  const percent = (100 * part) / (whole || 1)
  return percent > 0 && percent < 0.1 ? '<0.1%' : `${percent.toFixed(1)}%`
}

export function listMonitors({ rails }: Report): RailCounts[] {
  return rails.filter(({ mode }) => mode === 'monitor')
}

/** What follows "If enforced, the rail". */
export function describeForecast({
  block,
  checked,
  newBlocks = 0,
  transform,
  error,
}: RailCounts): string {
  const blocks = `would block ${block.toLocaleString('en')} of ${count(checked, 'round trip')} (${formatShare(block, checked)})`
  const more = [
    transform > 0 && ` It would rewrite ${count(transform, 'round trip')}.`,
    error > 0 &&
      ` It had ${count(error, 'error')}, each of which would refuse a request unless it has onError: 'allow'.`,
  ]
  return `${blocks}${block > 0 ? `, ${newBlocks.toLocaleString('en')} of them new` : ''}.${more.filter(Boolean).join('')}`
}

/** What follows a broken rail's name, for each type of error. */
export function describeErrors({ errors }: RailCounts): string[] {
  return errors.map(({ type, count: times, first, last }) => {
    const [from, to] = [first, last].map((time) => formatTime(Date.parse(time)))
    return `broke ${count(times, 'time')} with ${type}, ${from === to ? `at ${from}` : `from ${from} to ${to}`}`
  })
}

/** For each rail of either period, its shares of blocks, rewrites and errors as `before → now`. */
export function compareRails(now: Counts, before: Counts) {
  const key = ({ name, type, mode }: RailCounts) => `${type} ${mode} ${name}`
  const all = new Map([...now.rails, ...before.rails].map((rail) => [key(rail), rail]))
  return [...all].map(([own, rail]) => {
    const pair = [before, now].map(({ rails }) => rails.find((other) => key(other) === own))
    const shares = (['block', 'transform', 'error'] as const).map((verdict) =>
      pair.map((each) => (each ? formatShare(each[verdict], each.checked) : '–')).join(' → '),
    )
    return { rail, cells: [pair.map((each) => each?.checked ?? 0).join(' → '), ...shares] }
  })
}

export function compareTotals({ roundTrips: now }: Counts, { roundTrips: before }: Counts): string {
  const shares = (['blocked', 'modified', 'error'] as const).map(
    (status) =>
      `${status} ${formatShare(before[status], before.total)} → ${formatShare(now[status], now.total)}`,
  )
  return `round trips ${before.total} → ${now.total}, ${shares.join(', ')}`
}

/** A group's row: its round trips, its statuses, and the rail that blocks most in it. */
export function describeGroup({ roundTrips, rails: [top] }: Counts): string[] {
  const { total, blocked, modified, error } = roundTrips
  const shares = [blocked, modified, error].map((part) => `${part} (${formatShare(part, total)})`)
  return [
    String(total),
    ...shares,
    top?.block ? `${top.name}${top.mode === 'monitor' ? ' (monitor)' : ''}: ${top.block}` : '',
  ]
}

export const GROUP_HEADINGS = ['round trips', 'blocked', 'modified', 'error', 'most blocks']
