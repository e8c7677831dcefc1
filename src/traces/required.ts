/** Whether a rail has checked every model call. */
import { type RailType, toDirection } from '../verdict/outcome.js'
import type { RoundTrip } from './round-trips.js'
import { compare, toIso } from './tally.js'
import { Head, type Traffic } from './traffic.js'

export interface Required {
  readonly rail: string
  readonly checked: number
  /** The calls in which it was in place and had nothing new to check, as a tool rail has in a plain reply. */
  readonly idle: number
  readonly versions: { version: string | null; checked: number }[]
  readonly missed: Head<{ time: string; roundTripId: string; conversationId: string | null }>
}

export async function checkRequired(
  traffic: Traffic,
  rail: string,
  { since, limit }: { since: number; limit: number },
): Promise<Required> {
  const listOwn = ({ rows }: RoundTrip) =>
    rows
      .map(({ ruling }) => ruling)
      .filter(({ name, type }) => name === rail && !/model|approval/.test(type))
  const types = new Set<string>()
  for (const { trip, first } of traffic.listByGroup())
    if (trip.isModelCall && first >= since) for (const { type } of listOwn(trip)) types.add(type)
  const isOnInput = [...types].some((type) => toDirection(type as RailType) === 'Input')
  const isOnTools = types.size > 0 && [...types].every((type) => type.startsWith('tool'))

  function judge(trip: RoundTrip): 'checked' | 'idle' | 'missed' | undefined {
    const { isModelCall, status, rows, idle } = trip
    if (!isModelCall) return undefined
    const own = listOwn(trip)
    // A rail that broke, and let the text go on, has not checked it.
    if (!own.some(({ verdict, stop }) => verdict === 'error' && !stop)) {
      if (own.length > 0) return 'checked'
      if (idle?.includes(rail)) return 'idle'
      // Older spans do not say whether a tool rail was in place.
      if (isOnTools && !idle && rows.some(({ ruling }) => ruling.type !== 'model')) return undefined
    }
    // A call that was cut short delivered no reply, but its input may have reached the model.
    const hasPassed =
      status === 'passed' ||
      status === 'modified' ||
      (isOnInput && rows.some(({ ruling }) => ruling.type === 'model'))
    return hasPassed ? 'missed' : undefined
  }

  const totals = { checked: 0, idle: 0, missed: 0 }
  const versions = new Map<string, number>()
  for (const { trip, first, count } of traffic.listByGroup()) {
    const found = first >= since && judge(trip)
    if (found) totals[found] += count
    const version = found === 'checked' ? listOwn(trip)[0]?.version : undefined
    if (version !== undefined) versions.set(version, (versions.get(version) ?? 0) + count)
  }
  const missed = await traffic.pick((trip) => judge(trip) === 'missed', 'oldest', limit)
  return {
    rail,
    checked: totals.checked,
    idle: totals.idle,
    versions: [...versions]
      .sort(([a, most], [b, count]) => count - most || compare(a, b))
      .map(([version, checked]) => ({ version: version || null, checked })),
    missed: new Head(
      missed.map(({ id, start, conversationId }) => ({
        time: toIso(start),
        roundTripId: id,
        conversationId: conversationId ?? null,
      })),
      totals.missed,
    ),
  }
}
