/** What the framework middlewares share: their options, and one guarded call per model call. */
import type { Context } from '@opentelemetry/api'
import { z } from 'zod'
import {
  type CallOptions,
  checksReplies,
  type Engine,
  GuardedCall,
  getEngine,
  hasRails,
  withDirections,
} from '../engine/guarded-call.js'
import type { Rails } from '../engine/types.js'
import { declareRequests } from '../telemetry/metrics.js'
import { ModelCall } from '../telemetry/model-call.js'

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
  const directions = legs.map((leg) => (leg === 'input' ? 'Input' : 'Output'))
  return withDirections(getEngine(rails, 'railsMiddleware'), directions)
}

/** Whether a reply may leave in another form than it came, or not at all. */
export function changesReplies(engine: Engine): boolean {
  return checksReplies(engine) || engine.rails.input.restores || engine.rails.tool_result.restores
}

/** Whether anything reads replies, if only a monitor. */
export function readsReplies(engine: Engine): boolean {
  return changesReplies(engine) || hasRails(engine, 'output') || hasRails(engine, 'tool_call')
}

/** On a framework's request: the call of an outer railtrace middleware round the same model call. */
const OUTER = Symbol.for('railtrace.outer')

export function findOuter(request: object): GuardedCall | undefined {
  return (request as { [OUTER]?: GuardedCall })[OUTER]
}

export function openCall(
  engine: Engine,
  operation: 'generate' | 'stream',
  parent: Context,
  { request, ...options }: CallOptions & { request: object },
): GuardedCall {
  ModelCall.takeOver(parent)
  return new GuardedCall(engine, operation, parent, { ...options, outer: findOuter(request) })
}

/** Hands `request` on to the framework. */
export function callInward<R extends object, T>(
  call: GuardedCall,
  request: R,
  handler: (request: R) => T | PromiseLike<T>,
): Promise<T> {
  return call.callModel(() => handler({ ...request, [OUTER]: call }))
}
