import type { LanguageModelMiddleware } from 'ai'
import { z } from 'zod'
import type { Rails } from '../../engine/types.js'
import { validate } from '../../util/validate.js'
import { assertInstalled } from '../../util/versions.js'
import { type MiddlewareOptions, middlewareShape, selectEngine } from '../options.js'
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
  const { legs, onBlock } = validate(z.strictObject(middlewareShape), options, 'railsMiddleware')
  const engine = selectEngine(rails, legs)
  const throws = onBlock === 'throw'
  return {
    specificationVersion: 'v4',
    wrapGenerate: ({ model, params }) => guardGenerateStep({ engine, throws, model, params }),
    wrapStream: ({ model, params }) => guardStreamStep({ engine, throws, model, params }),
  }
}
