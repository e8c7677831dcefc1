/** The options that the framework middlewares share. */
import { z } from 'zod'
import { type Engine, getEngine, hasRails, withRails } from '../engine/engine.js'
import type { GuardedCall } from '../engine/guarded-call.js'
import type { Rails } from '../engine/types.js'
import { declareRequests } from '../telemetry/metrics.js'
import { RAIL_TYPES, toDirection } from '../verdict/outcome.js'

/** The options that both `railsMiddleware`s take. */
export interface MiddlewareOptions {
  /** `input` covers input and tool-result rails, `output` the other two. Default: both. */
  legs?: readonly ('input' | 'output')[] | undefined
  /** `refuse` answers with the refusal; `throw` raises a `RailsBlockedError`. Default `refuse`. */
  onBlock?: 'refuse' | 'throw' | undefined
}

export const middlewareShape = {
  legs: z
    .array(z.enum(['input', 'output']))
    .min(1, 'expected at least one leg')
    .default(['input', 'output']),
  onBlock: z.enum(['refuse', 'throw']).default('refuse'),
}

/** The engine of `rails`, with the rails of these legs alone. */
export function selectEngine(rails: Rails, legs: readonly ('input' | 'output')[]): Engine {
  declareRequests()
  const types = RAIL_TYPES.filter((type) =>
    legs.some((leg) => leg === toDirection(type).toLowerCase()),
  )
  return withRails(getEngine(rails, 'railsMiddleware'), types)
}

/** Whether anything reads the reply, if only a monitor. */
export function readsReply({ engine, changesReply }: GuardedCall): boolean {
  return changesReply || hasRails(engine, 'output') || hasRails(engine, 'tool_call')
}
