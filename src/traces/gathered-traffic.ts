import type { CountedCheck, FlowCheck } from './flow-check.js'
import type { RoundTrip, RoundTrips } from './round-trips.js'
import { indexAnswers } from './rows.js'
import { compare } from './tally.js'
import { Head, ORDERS, type Party, type Picked, type Traffic } from './traffic.js'

/** Round trips in memory. The current period begins at `since`. */
export class GatheredTraffic implements Traffic {
  readonly #trips: RoundTrips
  readonly #since: number

  constructor(trips: RoundTrips, since = 0) {
    this.#trips = trips
    this.#since = since
  }

  async listByTime() {
    return this.listByGroup()
  }

  *listByGroup() {
    for (const trip of this.#trips) yield { trip, count: 1, first: trip.start, last: trip.start }
  }

  async measure() {
    return []
  }

  async pick(test: (trip: RoundTrip) => boolean, order: keyof typeof ORDERS, limit: number) {
    const picked: Picked[] = []
    for (const trip of this.#listCurrent()) {
      const { id, start, conversationId, traceId } = trip
      if (test(trip)) picked.push({ id, start, conversationId, traceId })
    }
    return picked.sort(ORDERS[order]).slice(0, limit)
  }

  pickTurns(conversationIds: readonly string[]) {
    const wanted = new Set<unknown>(conversationIds)
    return this.pick((trip) => wanted.has(trip.conversationId), 'oldest', Number.POSITIVE_INFINITY)
  }

  async read(picked: readonly Picked[]) {
    return picked.flatMap(({ id }) => this.#trips.get(id) ?? [])
  }

  async rank(key: 'conversationId' | 'userId', limit: number) {
    const parties = new Map<string, Party>()
    for (const { [key]: id, status } of this.#listCurrent()) {
      if (id === undefined) continue
      const party = parties.get(id) ?? { id, roundTrips: 0, blocked: 0 }
      party.roundTrips++
      party.blocked += Number(status === 'blocked')
      parties.set(id, party)
    }
    const all = [...parties.values()].sort(
      (a, b) => b.blocked - a.blocked || b.roundTrips - a.roundTrips || compare(a.id, b.id),
    )
    return new Head(all.slice(0, limit), all.filter(({ blocked }) => blocked > 0).length)
  }

  async readFlows() {
    const checks: CountedCheck[] = []
    const byFlow = new Map<string, Set<string>>()
    for (const trip of this.#listCurrent()) {
      const answers = trip.flowChecks && indexAnswers(trip.rows)
      for (const check of trip.flowChecks ?? []) {
        const answer = check.asked && answers?.get(check.callId)?.verdict
        checks.push({ ...check, answer, count: 1 })
        for (const flow of check.flows)
          byFlow.set(
            flow,
            (byFlow.get(flow) ?? new Set<string>()).add(trip.conversationId ?? trip.id),
          )
      }
    }
    return { checks, conversations: new Map([...byFlow].map(([flow, { size }]) => [flow, size])) }
  }

  async countConversations(test?: (check: FlowCheck) => boolean) {
    const found = new Set<string>()
    for (const { id, conversationId = id, flowChecks } of this.#listCurrent())
      if (!test || flowChecks?.some(test)) found.add(conversationId)
    return found.size
  }

  async countOrphans() {
    return (await this.pick(({ lacksParent }) => lacksParent, 'id', Number.POSITIVE_INFINITY))
      .length
  }

  async findEarliest() {
    return this.#trips.earliest
  }

  async listLabels() {
    return this.#trips.otherLabels
  }

  *#listCurrent() {
    for (const trip of this.#trips) if (trip.start >= this.#since) yield trip
  }
}
