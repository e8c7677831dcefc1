/** Whether a rail has checked every model call. */
import { type RailType, toDirection } from '../verdict/outcome.js'
import type { RoundTrip } from './round-trips.js'
import { toIso } from './tally.js'

export interface Required {
  readonly rail: string
  readonly checked: number
  /** The calls in which it was in place and had nothing new to check, as a tool rail has in a plain reply. */
  readonly idle: number
  readonly versions: { version: string | null; checked: number }[]
  readonly missed: { time: string; roundTripId: string; conversationId: string | null }[]
}

export function checkRequired(trips: Iterable<RoundTrip>, rail: string, since = 0): Required {
  const versions = new Map<string, number>()
  const types = new Set<string>()
  const lacking: (Pick<RoundTrip, 'id' | 'start' | 'conversationId'> & {
    isCut: boolean
    isOld: boolean
  })[] = []
  let idle = 0
  for (const trip of trips) {
    const { id, start, conversationId, status, rows } = trip
    if (!trip.isModelCall || start < since) continue
    const own = rows
      .map(({ ruling }) => ruling)
      .filter(({ name, type }) => name === rail && !/model|approval/.test(type))
    for (const { type } of own) types.add(type)
    // A rail that broke, and let the text go on, has not checked it.
    const hasBroken = own.some(({ verdict, stop }) => verdict === 'error' && !stop)
    const version = own[0]?.version ?? ''
    const isCut = status !== 'passed' && status !== 'modified'
    if (own.length > 0 && !hasBroken) versions.set(version, (versions.get(version) ?? 0) + 1)
    else if (!hasBroken && trip.idle?.includes(rail)) idle++
    else if (!isCut || rows.some(({ ruling }) => ruling.type === 'model'))
      lacking.push({
        id,
        start,
        conversationId,
        isCut,
        isOld: !hasBroken && !trip.idle && rows.some(({ ruling }) => ruling.type !== 'model'),
      })
  }
  // No reply of a call that was cut short has passed. And older spans do not say whether a tool rail was in place.
  const isOnInput = [...types].some((type) => toDirection(type as RailType) === 'Input')
  const isOnTools = types.size > 0 && [...types].every((type) => type.startsWith('tool'))
  const missed = lacking.filter(
    ({ isCut, isOld }) => (!isCut || isOnInput) && !(isOld && isOnTools),
  )
  return {
    rail,
    checked: [...versions.values()].reduce((sum, count) => sum + count, 0),
    idle,
    versions: [...versions]
      .map(([version, checked]) => ({ version: version || null, checked }))
      .sort((a, b) => b.checked - a.checked),
    missed: missed
      .sort((a, b) => a.start - b.start)
      .map(({ id, start, conversationId }) => ({
        time: toIso(start),
        roundTripId: id,
        conversationId: conversationId ?? null,
      })),
  }
}
