/** The engines that one server offers, by name. */
import { z } from 'zod'
import { type Engine, getEngine, isEngine } from '../engine/engine.js'
import type { Rails } from '../engine/types.js'
import { declareRail, declareRequests } from '../telemetry/metrics.js'
import { validate } from '../util/validate.js'
import { RAIL_TYPES } from '../verdict/outcome.js'
import { aKey, type Upstream, type UpstreamOptions, upstreamSchema } from './upstream.js'

/** Rails, where their requests go, and who may send them. */
export interface ServedConfig {
  rails: Rails
  /** Makes the server a proxy for this provider, in place of the engine's model. */
  upstream?: UpstreamOptions | undefined
  /** The keys that open this configuration. A key opens no configuration that does not list it. */
  keys?: readonly string[] | undefined
}

/** One engine, which answers to any name, or several by their names. */
export type ServedRails = Rails | Readonly<Record<string, Rails | ServedConfig>>

export interface Config {
  /** A single engine has its model's name, if it has a model. */
  readonly name: string | undefined
  /** The name that the operator gave it. A single engine has none. */
  readonly label?: string
  readonly rails: Rails
  readonly engine: Engine
  readonly upstream: Upstream | undefined
  readonly keys?: readonly string[] | undefined
}

const configSchema = z.strictObject({
  rails: z.custom<Rails>(),
  upstream: upstreamSchema.optional(),
  keys: z.array(aKey).optional(),
})

/**
 * `upstream` is for those that have none of their own.
 * @throws TypeError, naming `caller`, for anything but engines.
 */
export function readConfigs(
  served: ServedRails,
  caller: string,
  upstream?: UpstreamOptions,
): Config[] {
  const shared = validate(upstreamSchema.optional(), upstream, 'upstream')
  const named = isEngine(served) ? [] : Object.entries<Rails | ServedConfig>(Object(served))
  if (named.length === 0) {
    const engine = getEngine(served, caller)
    declareRequests()
    return [{ name: engine.model?.name, rails: served as Rails, engine, upstream: shared }]
  }
  return named.map(([name, given]) => {
    const isBare = !('rails' in Object(given))
    const config = validate(configSchema, isBare ? { rails: given } : given, `${caller}: ${name}`)
    const engine = getEngine(config.rails, `${caller}: ${name}`)
    declareRequests(name)
    for (const type of RAIL_TYPES)
      for (const rail of engine.rails[type].all) declareRail({ ...rail, type }, name)
    return { ...config, name, label: name, engine, upstream: config.upstream ?? shared }
  })
}
