import { type Baggage, propagation } from '@opentelemetry/api'
import { CONVERSATION_ID_KEY, ROUND_TRIP_ID_KEY } from './baggage-keys.js'
import { acceptId, idProblem } from './valid-id.js'

/** The two IDs that travel as baggage. */
export interface CarriedIds {
  readonly conversationId?: string | undefined
  readonly roundTripId?: string | undefined
}

// Baggage is immutable, so each one is validated, and warned about, once.
const validated = new WeakMap<Baggage, CarriedIds>()

/** The valid IDs in baggage that someone else wrote. */
export function readBaggage(baggage: Baggage): CarriedIds {
  let ids = validated.get(baggage)
  if (!ids) {
    const read = (key: string) => acceptId(baggage.getEntry(key)?.value, `baggage entry ${key}`)
    ids = { conversationId: read(CONVERSATION_ID_KEY), roundTripId: read(ROUND_TRIP_ID_KEY) }
    validated.set(baggage, ids)
  }
  return ids
}

/** `baggage` with exactly these IDs, and all its other entries. */
export function writeBaggage(baggage: Baggage | undefined, ids: CarriedIds): Baggage | undefined {
  const withConversation = writeEntry(baggage, CONVERSATION_ID_KEY, ids.conversationId)
  return writeEntry(withConversation, ROUND_TRIP_ID_KEY, ids.roundTripId)
}

export function hideIds(baggage: Baggage | undefined): Baggage | undefined {
  return baggage?.removeEntries(CONVERSATION_ID_KEY, ROUND_TRIP_ID_KEY)
}

function writeEntry(baggage: Baggage | undefined, key: string, value: string | undefined) {
  if (baggage?.getEntry(key)?.value === value) return baggage
  // An entry that is no valid ID is someone else's, and stays for them.
  if (value === undefined)
    return idProblem(baggage?.getEntry(key)?.value) ? baggage : baggage?.removeEntry(key)
  return (baggage ?? propagation.createBaggage()).setEntry(key, { value })
}
