import { type LanguageModelMiddleware, wrapLanguageModel } from 'ai'
import { z } from 'zod'
import { getEngine } from '../../engine/engine.js'
import type { Rails } from '../../engine/types.js'
import { validate } from '../../util/validate.js'
import { assertInstalled } from '../../util/versions.js'
import { type MiddlewareOptions, middlewareShape, selectEngine } from '../options.js'
import { createToolApproval, type ToolApproval } from './approval.js'
import { guardGenerateStep, guardStreamStep } from './calls.js'

assertInstalled('railtrace/ai-sdk', 'ai', { from: '5.0.0', below: '8' })

/** The options of `railsMiddleware`. */
export type RailsMiddlewareOptions = MiddlewareOptions

/**
 * Runs rails before and after each model call of the AI SDK.
 *
 * @example
 * const model = wrapLanguageModel({ model: openai('gpt-4.1'), middleware: railsMiddleware(rails) })
 */
export function railsMiddleware(
  rails: Rails,
  options: RailsMiddlewareOptions = {},
): LanguageModelMiddleware {
  return createMiddleware(rails, options, 'railsMiddleware', () => false)
}

/**
 * The same as options for a call or an agent, with which the SDK asks a person when a rail returns `ask()`.
 *
 * @example
 * generateText({ ...guardModel(openai('gpt-4.1'), rails), tools, messages })
 */
export function guardModel(
  model: Parameters<typeof wrapLanguageModel>[0]['model'],
  rails: Rails,
  options: RailsMiddlewareOptions = {},
): { model: ReturnType<typeof wrapLanguageModel>; readonly toolApproval: ToolApproval } {
  assertInstalled('guardModel', 'ai', { from: '7.0.0', below: '8' })
  // If the application never reads `toolApproval`, only the engine's `onAsk` can answer a question.
  let isTaken = false
  const middleware = createMiddleware(rails, options, 'guardModel', () => isTaken)
  const toolApproval = createToolApproval(getEngine(rails, 'guardModel').cache)
  return {
    model: wrapLanguageModel({ model, middleware }),
    get toolApproval() {
      isTaken = true
      return toolApproval
    },
  }
}

function createMiddleware(
  rails: Rails,
  options: RailsMiddlewareOptions,
  caller: string,
  defers: () => boolean,
): LanguageModelMiddleware {
  const { legs, onBlock } = validate(z.strictObject(middlewareShape), options, caller)
  const guard = { engine: selectEngine(rails, legs), throws: onBlock === 'throw' }
  return {
    specificationVersion: 'v4',
    wrapGenerate: ({ model, params }) =>
      guardGenerateStep({ ...guard, defersQuestions: defers(), model, params }),
    wrapStream: ({ model, params }) =>
      guardStreamStep({ ...guard, defersQuestions: defers(), model, params }),
  }
}
