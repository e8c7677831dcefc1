/** The engines that one server offers, by name. */
import { z } from 'zod'
import { type Engine, getEngine, isEngine } from '../engine/engine.js'
import type { Rails } from '../engine/types.js'
import { declareRail, declareRequests } from '../telemetry/metrics.js'
import type { Json } from '../util/json.js'
import { aFunction, validate } from '../util/validate.js'
import { RAIL_TYPES } from '../verdict/outcome.js'
import { aKey, type Upstream, type UpstreamOptions, upstreamSchema } from './upstream-options.js'

/** What a configuration can set for itself, and `createHandler` for all. */
export interface ServedOptions {
  /** Makes the server a proxy for this provider, in place of the engine's model. */
  upstream?: UpstreamOptions | undefined
  /** `refusal` answers a block with a 200 in the protocol's own shape, `error` with a 403. Default `refusal`. */
  onBlock?: 'refusal' | 'error' | undefined
  /** Gives the rails' `context` for a request. */
  context?: ((request: { headers: Headers; body: Json }) => unknown) | undefined
}

/** Rails, where their requests go, and who may send them. */
export interface ServedConfig extends ServedOptions {
  rails: Rails
  /** The keys that open this configuration. A key opens no configuration that does not list it. */
  keys?: readonly string[] | undefined
}

/** One engine, which answers to any name, or several by their names. */
export type ServedRails = Rails | Readonly<Record<string, Rails | ServedConfig>>

export interface Config extends Omit<ServedOptions, 'upstream'> {
  /** A single engine has its model's name, if it has a model. */
  readonly name: string | undefined
  /** The name that the operator gave it. A single engine has none. */
  readonly label?: string
  readonly rails: Rails
  readonly engine: Engine
  readonly upstream?: Upstream | undefined
  readonly keys?: readonly string[] | undefined
}

const sharedSchema = z.strictObject({
  upstream: upstreamSchema.optional(),
  onBlock: z.enum(['refusal', 'error']).optional(),
  context: aFunction<NonNullable<ServedOptions['context']>>().optional(),
})
const configSchema = sharedSchema.extend({
  rails: z.custom<Rails>(),
  keys: z.array(aKey).optional(),
})

/**
 * `options` are for those that have none of their own.
 * @throws TypeError, naming `caller`, for anything but engines.
 */
export function readConfigs(
  served: ServedRails,
  caller: string,
  options: ServedOptions = {},
): Config[] {
  const shared = validate(sharedSchema, options, caller)
  const named = isEngine(served) ? [] : Object.entries<Rails | ServedConfig>(Object(served))
  if (named.length === 0) {
    const engine = getEngine(served, caller)
    declareRequests()
    return [{ name: engine.model?.name, rails: served as Rails, engine, ...shared }]
  }
  return named.map(([name, given]) => {
    const isBare = !('rails' in Object(given))
    const config = validate(configSchema, isBare ? { rails: given } : given, `${caller}: ${name}`)
    const engine = getEngine(config.rails, `${caller}: ${name}`)
    declareRequests(name)
    for (const type of RAIL_TYPES)
      for (const rail of engine.rails[type].all) declareRail({ ...rail, type }, name)
    const {
      upstream = shared.upstream,
      onBlock = shared.onBlock,
      context = shared.context,
    } = config
    return { ...config, name, label: name, engine, upstream, onBlock, context }
  })
}
