/** What the commands ask of the round trips in a source. */
import type { CountedCheck, FlowCheck } from './flow-check.js'
import type { RoundTrip } from './round-trips.js'
import { type Alike, compare, type RailCounts } from './tally.js'

export interface Picked extends Pick<RoundTrip, 'id' | 'start' | 'conversationId' | 'traceId'> {
  /** The times at which its spans began, for a source that looks spans up by time. */
  readonly seconds?: readonly number[]
}

export const ORDERS = {
  id: (a: Picked, b: Picked) => compare(a.id, b.id),
  oldest: (a: Picked, b: Picked) => a.start - b.start || compare(a.id, b.id),
  newest: (a: Picked, b: Picked) => b.start - a.start || compare(a.id, b.id),
}

export interface Party {
  readonly id: string
  roundTrips: number
  blocked: number
}

/** The first items of a list. */
export class Head<T> {
  constructor(
    readonly items: readonly T[],
    readonly total: number,
  ) {}

  toJSON(): readonly T[] {
    return this.items
  }
}

/** The totals that differ within a group of `Alike` round trips. `group` is `undefined` for the totals of all groups. */
export interface Measure {
  readonly isCurrent: boolean
  readonly group: string | null | undefined
  readonly rail: Pick<RailCounts, 'name' | 'type' | 'mode'>
  readonly figures: Pick<RailCounts, 'p50Ms' | 'p95Ms' | 'inputTokens' | 'outputTokens'>
}

/**
 * A `test` may be called only once for a whole group of `Alike` round trips, so it must not read their IDs or times.
 * If two periods are compared, only the first three methods include the earlier period.
 */
export interface Traffic {
  /** Lists the round trips in groups that each lie within one step of the timeline. */
  listByTime(): Promise<Iterable<Alike>>
  listByGroup(): Iterable<Alike>
  /** Empty if the groups each have one round trip, which then has its own measures. */
  measure(): Promise<Measure[]>
  pick(
    test: (trip: RoundTrip) => boolean,
    order: keyof typeof ORDERS,
    limit: number,
  ): Promise<Picked[]>
  pickTurns(conversationIds: readonly string[]): Promise<Picked[]>
  /** Reads these round trips whole, in the order given. */
  read(picked: readonly Picked[]): Promise<RoundTrip[]>
  /** Ranks conversations or users by their blocks. `total` is the number of those that had a block. */
  rank(key: 'conversationId' | 'userId', limit: number): Promise<Head<Party>>
  readFlows(): Promise<{ checks: CountedCheck[]; conversations: Map<string, number> }>
  /**
   * Counts all conversations, or those with a check that passes `test`. A round trip with no conversation ID counts as
   * one.
   */
  countConversations(test?: (check: FlowCheck) => boolean): Promise<number>
  countOrphans(): Promise<number>
  /** When the source's first round trip began, in the period or not. */
  findEarliest(): Promise<number>
  listLabels(): Promise<Iterable<string>>
}
