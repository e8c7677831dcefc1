/** The one rule that says whether something joins the open round trip or opens its own. */
import { randomUUID } from 'node:crypto'
import { type Context, createContextKey } from '@opentelemetry/api'
import { getScope, updateScope } from './scope.js'

/**
 * - A `check` belongs to whatever round trip it runs in.
 * - A guarded `call` joins only its caller's. From inside a rail, a model or a tool, it is another
 *   model call.
 * - A `provider`'s own filter is part of the model call that it runs in, but not of a tool's.
 */
export type Joiner = 'check' | 'call' | 'provider'

/** The round trip that `joiner` would join in `ctx`, if any. */
export function findRoundTrip(ctx: Context, joiner: Joiner): string | undefined {
  const { roundTripId, within } = getScope(ctx)
  const excluded = joiner === 'call' ? within : joiner === 'provider' && within === 'tool'
  return excluded ? undefined : roundTripId
}

/** `ctx` if it has a round trip to join, else a context with the round trip `id` or a new one. */
export function joinOrOpenRoundTrip(ctx: Context, joiner: Joiner, id?: string): Context {
  return findRoundTrip(ctx, joiner) === undefined ? openRoundTrip(ctx, id) : ctx
}

export function openRoundTrip(ctx: Context, id: string = randomUUID()): Context {
  return updateScope(ctx, { roundTripId: id, ownsRoundTrip: true, ...OUTSIDE })
}

export function clearRoundTrip(ctx: Context): Context {
  return updateScope(ctx, { roundTripId: undefined, ownsRoundTrip: false, ...OUTSIDE })
}

const OUTSIDE = { within: undefined, hidesIds: false, railTokens: undefined } as const

/**
 * On the context of a graph's run. A graph checks the two directions in separate nodes, so the
 * round trip that one node opens is left here for the next.
 */
export const GRAPH_RUN = createContextKey('railtrace.graph-run')

export interface GraphRun {
  open?:
    | {
        readonly id: string
        readonly context: Context
        /** Set between the two directions' nodes: a model call that comes now is this round trip's. */
        awaitsModel?: boolean
        end(ending: object): void
      }
    | undefined
}
