import { check } from './methods/check.js'
import { generate } from './methods/generate.js'
import { configure, type Engine } from './options.js'
import { stream } from './methods/stream.js'
import type { Rails, RailsOptions } from './types.js'

const ENGINE = Symbol.for('railtrace.engine')

/**
 * Makes an engine that runs rails round a model, or on their own.
 * @throws TypeError for a bad option, naming it.
 */
export function createRails(options: RailsOptions = {}): Rails {
  const engine = configure(options)
  const rails: Rails = {
    generate: (request) => generate(engine, request),
    check: (request) => check(engine, request),
    stream: (request) => stream(engine, request),
    close: () => engine.admission.close(),
  }
  return Object.assign(rails, { [ENGINE]: engine })
}

/** The engine behind a result of `createRails`, for the server and the middlewares. */
export function engineOf(rails: unknown, caller: string): Engine {
  const engine = (rails as { [ENGINE]?: Engine } | null | undefined)?.[ENGINE]
  if (!engine) throw new TypeError(`railtrace: ${caller}: expected the result of createRails()`)
  return engine
}
