/** What the framework middlewares share: their options, and one exchange per model call. */
import { context } from '@opentelemetry/api'
import { z } from 'zod'
import { currentContext } from '../context/manager.js'
import { adoptThread, enter, joinOrOpenRoundTrip } from '../context/scope.js'
import { engineOf } from '../engine/create-rails.js'
import { RailsBlockedError } from '../engine/errors.js'
import { Exchange } from '../engine/exchange.js'
import { outputLeg } from '../engine/legs.js'
import { assistantMessage } from '../engine/model-call.js'
import { type Engine, hasRails } from '../engine/options.js'
import type { Rails } from '../engine/types.js'
import { JoinedRequest, type Operation } from '../telemetry/request-span.js'
import { type Message, textOf } from '../verdict/messages.js'
import { directionOf, RAIL_TYPES } from '../verdict/outcome.js'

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

/** The engine of `rails`, with the rails of these legs alone. It shares the queue. */
export function engineFor(rails: Rails, legs: readonly string[]): Engine {
  const engine = engineOf(rails, 'railsMiddleware')
  const stages = { ...engine.stages }
  for (const type of RAIL_TYPES) {
    if (!legs.includes(directionOf(type).toLowerCase()))
      stages[type] = { rewriting: [], judging: [] }
  }
  // A framework keeps, and may stream, the answer to a call that a middleware would discard.
  return { ...engine, stages, speculative: false }
}

export function checksReplies(engine: Engine): boolean {
  return hasRails(engine, 'output') || hasRails(engine, 'tool_call')
}

/** On a framework's request: the exchange of an outer railtrace middleware on the same call. */
const OUTER = Symbol.for('railtrace.outer')

interface Call {
  /** The framework's own request, as the outer middleware passed it on. */
  readonly request: object
  readonly thread: unknown
  /** The ID to open the round trip with, if other checks on this call have one already. */
  readonly roundTripId?: string | undefined
  readonly signal: AbortSignal | undefined
}

export function openCall(
  engine: Engine,
  operation: Operation,
  { request, thread, roundTripId, signal }: Call,
) {
  const outer = (request as { [OUTER]?: Exchange })[OUTER]
  let parent = adoptThread(currentContext(), thread, "the framework's thread")
  if (roundTripId && !outer) parent = joinOrOpenRoundTrip(parent, roundTripId)
  return new Exchange(engine, operation, parent, {
    signal,
    openSpan: outer && ((ctx) => new JoinedRequest(ctx, outer.span)),
  })
}

/** Hands `request` to the framework, with the IDs out of baggage. */
export function callInward<R extends object, T>(
  exchange: Exchange,
  request: R,
  call: (request: R) => T,
): T {
  const inModel = enter(exchange.span.context, 'model')
  return context.with(inModel, () => call({ ...request, [OUTER]: exchange }))
}

/** Runs the output rails on something that a model wrote beside its reply, such as reasoning. */
export async function checkAside(
  exchange: Exchange,
  prompt: readonly Message[],
  text: string,
): Promise<string> {
  return text && textOf(await outputLeg(exchange, prompt, assistantMessage(text)))
}

/** Call it once the exchange has ended, so that the span shows a block and not an error. */
export function blockedError(exchange: Exchange): RailsBlockedError {
  return new RailsBlockedError(exchange.result([], ''))
}
