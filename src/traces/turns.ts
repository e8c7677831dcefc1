/** The turns of a conversation: their numbers, and which of a long one are folded. */
import type { RoundTrip } from './round-trips.js'
import { isEvent, type Row } from './rows.js'

const MAX_UNFOLDED = 20

export interface Turn<Trip> {
  readonly number: number
  readonly trip: Trip
}

/** A run of quiet turns, by their numbers. */
export interface Fold {
  readonly first: number
  last: number
}

/** `trips` are in order. `events` is empty unless turns were folded. */
export function foldTurns<Trip extends RoundTrip>(trips: readonly Trip[]) {
  const isLong = trips.length > MAX_UNFOLDED
  const items: (Turn<Trip> | Fold)[] = []
  for (const [at, trip] of trips.entries()) {
    const isQuiet = /^(?:passed|modified)$/.test(trip.status) && !trip.rows.some(isEvent)
    const before = items.at(-1)
    if (!isLong || !isQuiet) items.push({ number: at + 1, trip })
    else if (before && 'last' in before) before.last = at + 1
    else items.push({ first: at + 1, last: at + 1 })
  }
  return { items, events: isLong ? items.filter((item) => 'trip' in item) : [] }
}

export function describeFold({ first, last }: Fold): string {
  return first === last ? `turn ${first}: nothing new` : `turns ${first} to ${last}: nothing new`
}

export type FindSource = ReturnType<typeof indexSources>

/** Makes the search for the turn whose call had the result that a question is about. `trips` are in order. */
export function indexSources(trips: readonly RoundTrip[]) {
  const counts = new Map<string | undefined, number>()
  const callers = new Map<string, { turn: number; roundTripId: string }>()
  const sources: typeof callers = new Map()
  const toKey = (...ids: unknown[]) => JSON.stringify(ids)
  for (const { id, conversationId, rows } of trips) {
    const turn = (counts.get(conversationId) ?? 0) + 1
    counts.set(conversationId, turn)
    for (const { source } of rows) {
      const caller = source !== undefined && callers.get(toKey(conversationId, source))
      if (caller) sources.set(toKey(id, source), caller)
    }
    for (const call of rows.flatMap(({ calls }) => calls ?? []))
      callers.set(toKey(conversationId, call), { turn, roundTripId: id })
  }
  return ({ id }: RoundTrip, { source }: Row) =>
    source === undefined ? undefined : { callId: source, ...sources.get(toKey(id, source)) }
}
