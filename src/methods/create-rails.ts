import { configure, ENGINE } from '../engine/engine.js'
import type { AnyContext, Rails, RailsOptions } from '../engine/types.js'
import { check } from './check.js'
import { checkTexts } from './check-texts.js'
import { generate } from './generate.js'
import { stream } from './stream.js'

/**
 * Makes an engine that runs rails before and after a model call, or on their own.
 *
 * @throws TypeError for a bad option, naming it.
 * @example
 * const rails = createRails({ model, input: [pii], output: [secrets] })
 * const { status, content } = await rails.generate({ messages })
 */
export function createRails<Context = AnyContext>(
  options: RailsOptions<NoInfer<Context>> = {},
): Rails<Context> {
  const engine = configure(options)
  const rails: Rails = {
    generate: (request) => generate(engine, request),
    check: (request) => check(engine, request),
    checkTexts: (texts, options) => checkTexts(engine, texts, options),
    stream: (request) => stream(engine, request),
    async close() {
      await engine.slots.close()
      const all = Object.values(engine.rails).flatMap((ofType) => ofType.all)
      await Promise.all(all.map(({ running }) => running.settled()))
    },
  }
  return Object.assign(rails, { [ENGINE]: engine })
}
