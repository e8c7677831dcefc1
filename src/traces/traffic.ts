/** What the commands ask of the round trips in a source. */
import type { CountedCheck, FlowCheck } from './flow-check.js'
import type { RoundTrip } from './round-trips.js'
import { type Alike, compare, type RailCounts } from './tally.js'

export interface Picked extends Pick<RoundTrip, 'id' | 'start' | 'conversationId' | 'traceId'> {
  /** When its spans began, in a source that finds them by that. */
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

/** What differs between round trips that count alike. `group` is `undefined` for all of them together. */
export interface Measure {
  readonly isCurrent: boolean
  readonly group: string | null | undefined
  readonly rail: Pick<RailCounts, 'name' | 'type' | 'mode'>
  readonly figures: Pick<RailCounts, 'p50Ms' | 'p95Ms' | 'inputTokens' | 'outputTokens'>
}

/**
 * A `test` may be asked once for all round trips that count alike, so it must not read their IDs or times.
 * Where two periods are compared, only the first three methods cover the earlier one too.
 */
export interface Traffic {
  /** No run crosses a step of the timeline. */
  listByTime(): Promise<Iterable<Alike>>
  listByGroup(): Iterable<Alike>
  /** Empty if every round trip stands for itself. */
  measure(): Promise<Measure[]>
  pick(
    test: (trip: RoundTrip) => boolean,
    order: keyof typeof ORDERS,
    limit: number,
  ): Promise<Picked[]>
  pickTurns(conversationIds: readonly string[]): Promise<Picked[]>
  /** In the order given. */
  read(picked: readonly Picked[]): Promise<RoundTrip[]>
  /** The most blocked first. `total` counts those that had a block. */
  rank(key: 'conversationId' | 'userId', limit: number): Promise<Head<Party>>
  readFlows(): Promise<{ checks: CountedCheck[]; conversations: Map<string, number> }>
  /** All, or those with a check that passes `test`. A round trip with no conversation counts as one. */
  countConversations(test?: (check: FlowCheck) => boolean): Promise<number>
  countOrphans(): Promise<number>
  /** When the source's first round trip began, in the period or not. */
  findEarliest(): Promise<number>
  listLabels(): Promise<Iterable<string>>
}
