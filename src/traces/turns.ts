/** The turns of one conversation, with the quiet ones of a long conversation folded. */
import type { RoundTrip } from './round-trips.js'
import { isEvent } from './rows.js'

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
