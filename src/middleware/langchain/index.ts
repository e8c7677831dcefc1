import { type AgentMiddleware, createMiddleware, MiddlewareError } from 'langchain'
import { z } from 'zod'
import { RailsBlockedError } from '../../engine/errors.js'
import type { Rails } from '../../engine/types.js'
import { validate } from '../../util/validate.js'
import { engineFor, type MiddlewareOptions, middlewareShape } from '../options.js'
import { type Guard, Passed, type State, stateSchema } from './guard.js'
import { guardModelCall } from './model-call.js'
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

/** Runs rails round each model call and tool call of a LangChain agent. List it last. */
export function railsMiddleware(
  rails: Rails,
  options: RailsMiddlewareOptions = {},
): AgentMiddleware {
  const {
    legs,
    onBlock,
    name = ['railtrace', ...legs].join('-'),
  } = validate(optionsSchema, options, 'railsMiddleware')
  const guard: Guard = {
    engine: engineFor(rails, legs),
    throws: onBlock === 'throw',
    writesState: legs.includes('input'),
    passed: new Passed(),
  }

  function throwBlockedInput({
    messages,
    _railtraceBlock,
  }: State & { messages: { id?: string }[] }): undefined {
    const block = _railtraceBlock && JSON.parse(_railtraceBlock)
    if (!block || block.messageId !== messages.at(-1)?.id) return
    // Wrapped as the agent wraps an error from the other two hooks, so one `catch` fits all.
    throw MiddlewareError.wrap(new RailsBlockedError(block), name)
  }

  return createMiddleware({
    name,
    stateSchema,
    wrapModelCall: (request, handler) => guardModelCall(guard, request, handler as never) as never,
    wrapToolCall: (request, handler) => guardToolCall(guard, request, handler as never),
    afterModel: guard.throws && guard.writesState ? throwBlockedInput : undefined,
  })
}
