import './versions.js'
import type { AgentMiddleware } from 'langchain'
import * as langchain from 'langchain'
import { z } from 'zod'
import { RailsBlockedError } from '../../engine/errors.js'
import type { Rails } from '../../engine/types.js'
import { validate } from '../../util/validate.js'
import { type MiddlewareOptions, middlewareShape, selectEngine } from '../options.js'
import { askAboutReply } from './approval.js'
import { type Guard, PassedItems } from './guard.js'
import { guardModelCall } from './model-call.js'
import { guardOtherModels } from './other-models.js'
import { createStateSchema, findPendingBlock, type State } from './state.js'
import { guardToolCall } from './tool-call.js'

/** The options of `railsMiddleware`. */
export interface RailsMiddlewareOptions extends MiddlewareOptions {
  /** An agent's middlewares must differ in name. Default: from the legs, as in `railtrace-input`. */
  name?: string | undefined
}

const optionsSchema = z.strictObject({
  ...middlewareShape,
  name: z
    .string()
    .regex(/^[^:|]+$/, 'expected a name without : or |')
    .optional(),
})

/**
 * Runs rails before and after each model call and tool call of a LangChain agent. List it last.
 *
 * @example
 * const agent = createAgent({ model, tools, middleware: [railsMiddleware(rails)] })
 */
export function railsMiddleware(
  rails: Rails,
  options: RailsMiddlewareOptions = {},
): AgentMiddleware {
  const {
    legs,
    onBlock,
    name = ['railtrace', ...legs].join('-'),
  } = validate(optionsSchema, options, 'railsMiddleware')
  const engine = selectEngine(rails, legs)
  const guard: Guard = {
    engine,
    throws: onBlock === 'throw',
    savesRoundTrip: legs.includes('input'),
    passed: new PassedItems(engine.cache),
  }

  const {
    onAsk,
    rails: { tool_call },
  } = guard.engine
  const asksTogether = !onAsk && tool_call.all.some(({ asks, mode }) => asks && mode === 'enforce')

  function afterModel(state: State) {
    // The block is thrown from a hook. From a wrapper, other middleware would retry it, and the blocked input
    // would stay in the thread.
    const block = findPendingBlock(state, state.messages.slice(-1))
    if (block) throw langchain.MiddlewareError.wrap(new RailsBlockedError(block), name)
    return asksTogether ? askAboutReply(state) : undefined
  }

  return langchain.createMiddleware({
    name,
    stateSchema: createStateSchema(guardOtherModels(engine, name)),
    wrapModelCall: (request, handler) => guardModelCall(guard, request, handler as never) as never,
    wrapToolCall: (request, handler) => guardToolCall(guard, request, handler as never),
    // A hook adds a step to the graph for each reply, so it is added only if a rail needs it.
    afterModel: guard.throws || asksTogether ? afterModel : undefined,
  })
}
