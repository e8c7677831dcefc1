/** What a report says in words, the same in the terminal and on the page. */
import type { Group, Overview, Report } from './report.js'
import type { Required } from './required.js'
import { type Counts, countBlocks, findSame, type RailCounts } from './tally.js'
import { formatTime } from './text.js'

const MAX_OUTAGES = 4
const NO_DATA = 'no data'
/** A provider says nothing of these checks on a call that passes, so their share is of all round trips. */
const SILENT_ON_PASS = /^(?:refusal|content_filter|usage_policy)$/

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

export function describeUnchecked(total: number): string {
  return `${count(total, 'round trip')} had content that no rail could read, such as an image`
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
export function describeErrors({ times, timeline }: Overview, rail: RailCounts): string[] {
  const during = ({ first, last }: { first: number; last: number }) => {
    const [from, to] = [first, last].map(formatTime)
    return from === to ? `at ${from}` : `from ${from} to ${to}`
  }
  return rail.errors.map(({ type, count: total }) => {
    const outages = timeline.join(times.get(rail)?.errors.get(type) ?? [])
    const said = `broke ${count(total, 'time')} with ${type}`
    if (outages.length === 1) return `${said}, ${outages.map(during)}`
    const largest = outages.toSorted((a, b) => b.count - a.count).slice(0, MAX_OUTAGES)
    const listed = outages
      .filter((outage) => largest.includes(outage))
      .map((outage) => `${outage.count} ${during(outage)}`)
    const rest = outages.length - listed.length
    return `${said}, in ${outages.length} separate periods: ${listed.join('; ')}${rest > 0 ? `; and ${rest} more` : ''}`
  })
}

/** What follows the name of a rail that asked. A yes overrules it, so that share is its rate of false alarms. */
export function describeQuestions({ times }: Overview, rail: RailCounts): string[] {
  const { mode, checked, ask } = rail
  const { approved = 0, denied = 0 } = times.get(rail)?.answers ?? {}
  if (ask === 0) return []
  const asked = `in ${ask.toLocaleString('en')} of ${count(checked, 'round trip')} (${formatShare(ask, checked)})`
  if (mode === 'monitor') return [`would ask ${asked}`]
  if (approved + denied === 0) return [`asked ${asked}, and got no answer`]
  return [
    `asked ${asked}: ${approved} approved and ${denied} denied, so it was overruled in ${formatShare(approved, approved + denied)} of the answers`,
  ]
}

/** The words that follow a rail's name in the output of `--require`. */
export function describeRequired({ checked, idle, versions, missed }: Required): string {
  const byVersion = versions.map(
    (each) => `${each.checked} with ${each.version ? `version ${each.version}` : 'no version'}`,
  )
  return [
    `checked ${checked} of ${count(checked + idle + missed.total, 'model call')}${checked > 0 ? ` (${byVersion.join(', ')})` : ''}`,
    ...(idle > 0 ? [`had nothing to check in ${idle}`] : []),
    `and missed ${missed.total || 'none'}`,
  ].join(', ')
}

/** What follows the name of a rail that called a model. */
export function describeTokens({ inputTokens, outputTokens }: RailCounts): string[] {
  if (inputTokens + outputTokens === 0) return []
  return [`used ${count(inputTokens, 'input token')} and ${count(outputTokens, 'output token')}`]
}

/** For each rail of either period, its shares of blocks, rewrites and errors as `before → now`. */
export function compareRails(now: Counts, before: Counts) {
  if (before.roundTrips.total === 0) return []
  return [...now.rails, ...before.rails.filter((rail) => !findSame(now, rail))].map((rail) => {
    const cell = (read: (own: RailCounts | undefined, period: Counts) => unknown) =>
      [before, now].map((period) => read(findSame(period, rail), period)).join(' → ')
    const shares = (['block', 'transform', 'error'] as const).map((verdict) =>
      cell((own, { roundTrips }) => {
        const whole = SILENT_ON_PASS.test(rail.name) ? roundTrips.total : own?.checked
        const part = own && verdict === 'block' ? countBlocks(own) : own?.[verdict]
        return whole ? formatShare(part ?? 0, whole) : NO_DATA
      }),
    )
    return { rail, cells: [cell((own) => own?.checked ?? 0), ...shares] }
  })
}

export function compareTotals({ roundTrips: now }: Counts, { roundTrips: before }: Counts): string {
  const totals = `round trips ${before.total} → ${now.total}`
  if (before.total === 0) return `${NO_DATA} before (${totals})`
  const shares = (['blocked', 'modified', 'error'] as const).map((status) => {
    const pair = [before, now].map((each) =>
      each.total ? formatShare(each[status], each.total) : NO_DATA,
    )
    return `${status} ${pair.join(' → ')}`
  })
  return `${totals}, ${shares.join(', ')}`
}

/** The groups as a table, whose first and last columns hold names. Against a period before, those whose blocks rose most come first. */
export function tabulateGroups({ groups = [], previous: before }: Report) {
  const previous = before?.roundTrips.total ? before : undefined
  const rise = (group: Group) =>
    group.roundTrips.blocked - (group.previous?.roundTrips.blocked ?? 0)
  return {
    isCompared: previous !== undefined,
    headings: [
      'round trips',
      'blocked',
      'modified',
      'error',
      previous ? 'rose most' : 'most blocks',
    ],
    rows: (previous ? groups.toSorted((a, b) => rise(b) - rise(a)) : groups).map((group) =>
      describeGroup(previous ? group : { ...group, previous: undefined }),
    ),
  }
}

function describeGroup(group: Group) {
  const { value, previous, roseMost, rails } = group
  const periods = (previous ? [previous, group] : [group]).map(({ roundTrips }) => roundTrips)
  const shares = (['blocked', 'modified', 'error'] as const).map((status) =>
    periods.map((each) =>
      each.total ? `${each[status]} (${formatShare(each[status], each.total)})` : NO_DATA,
    ),
  )
  const top = rails.filter(({ stopped }) => stopped > 0).sort((a, b) => b.stopped - a.stopped)[0]
  const rail = previous
    ? roseMost && {
        name: roseMost.name,
        type: ` (${roseMost.type})`,
        blocks: `${roseMost.before} → ${roseMost.now}`,
      }
    : top && { name: top.name, type: '', blocks: String(top.stopped) }
  const cells = [periods.map(({ total }) => total), ...shares].map((cell) => cell.join(' → '))
  return { name: value ?? '(none)', cells, rail }
}

/** The unpaired round trips by the direction that they lack, the rarer first. */
export function listUnpaired({ unpaired }: Overview) {
  return Object.entries(unpaired)
    .filter(([, { total }]) => total > 0)
    .sort(([, a], [, b]) => a.total - b.total)
    .map(([direction, trips]) => ({
      direction,
      trips,
      heading: `${count(trips.total, 'round trip')} with no ${direction} check`,
    }))
}

/** The flows as a table, with those that were asked about first. */
export function tabulateFlows({ flows = [] }: Report) {
  return {
    headings: ['from', 'to', 'calls', 'conversations', 'asked', 'approved', 'denied'],
    rows: flows
      .toSorted((a, b) => b.asked - a.asked)
      .map(({ flow, calls, conversations, asked, approved, denied }) => {
        const [from = '', to = ''] = flow.split(' -> ')
        return { from, to, cells: [calls, conversations, asked, approved, denied].map(String) }
      }),
  }
}
