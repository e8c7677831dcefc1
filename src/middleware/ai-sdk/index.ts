import type { LanguageModelMiddleware } from 'ai'
import { z } from 'zod'
import type { Rails } from '../../engine/types.js'
import { validate } from '../../util/validate.js'
import { engineFor, type MiddlewareOptions, middlewareShape } from '../options.js'
import { guardGenerate, guardStream } from './calls.js'

/** The options of `railsMiddleware`. */
export type RailsMiddlewareOptions = MiddlewareOptions

/** Runs rails round each model call of the AI SDK. Give it to `wrapLanguageModel`. */
export function railsMiddleware(
  rails: Rails,
  options: RailsMiddlewareOptions = {},
): LanguageModelMiddleware {
  const { legs, onBlock } = validate(z.strictObject(middlewareShape), options, 'railsMiddleware')
  const engine = engineFor(rails, legs)
  const throws = onBlock === 'throw'
  return {
    specificationVersion: 'v4',
    // The model is called directly, since `doGenerate` and `doStream` would send the prompt unmasked.
    wrapGenerate: ({ model, params }) =>
      guardGenerate({ engine, throws, params }, (checked) => model.doGenerate(checked)),
    wrapStream: ({ model, params }) =>
      guardStream({ engine, throws, params }, (checked) => model.doStream(checked)),
  }
}
