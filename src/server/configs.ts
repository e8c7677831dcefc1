/** The engines that one server offers, by name. */
import { z } from 'zod'
import { type Engine, getEngine, isEngine } from '../engine/guarded-call.js'
import type { Rails } from '../engine/types.js'
import { declareRail, declareRequests } from '../telemetry/metrics.js'
import { validate } from '../util/validate.js'
import { RAIL_TYPES } from '../verdict/outcome.js'
import { HttpError } from './errors.js'
import { type Upstream, type UpstreamOptions, upstreamSchema } from './upstream.js'

/** Rails, and where their requests go. */
export interface ServedConfig {
  rails: Rails
  /** Makes the server a proxy for this provider, in place of the engine's model. */
  upstream?: UpstreamOptions | undefined
}

/** One engine, which answers to any name, or several by their names. */
export type ServedRails = Rails | Readonly<Record<string, Rails | ServedConfig>>

export interface Config {
  /** A single engine has its model's name, if it has a model. */
  readonly name: string | undefined
  /** Its name for telemetry, if the operator gave it one. */
  readonly label?: string
  readonly rails: Rails
  readonly engine: Engine
  readonly upstream: Upstream | undefined
}

const configSchema = z.strictObject({
  rails: z.custom<Rails>(),
  upstream: upstreamSchema.optional(),
})

export class Configs {
  readonly all: readonly Config[]
  readonly #isSingle: boolean

  /**
   * `upstream` is for those that have none of their own.
   * @throws TypeError, naming `caller`, for anything but engines.
   */
  constructor(served: ServedRails, caller: string, upstream?: UpstreamOptions) {
    const shared = validate(upstreamSchema.optional(), upstream, 'upstream')
    const named = isEngine(served) ? [] : Object.entries<Rails | ServedConfig>(Object(served))
    this.#isSingle = named.length === 0
    if (this.#isSingle) {
      const engine = getEngine(served, caller)
      declareRequests()
      this.all = [{ name: engine.model?.name, rails: served as Rails, engine, upstream: shared }]
      return
    }
    this.all = named.map(([name, given]) => {
      const isBare = !('rails' in Object(given))
      const config = validate(configSchema, isBare ? { rails: given } : given, `${caller}: ${name}`)
      const engine = getEngine(config.rails, `${caller}: ${name}`)
      declareRequests(name)
      for (const type of RAIL_TYPES)
        for (const rail of engine.rails[type].all) declareRail({ ...rail, type }, name)
      return { name, label: name, rails: config.rails, engine, upstream: config.upstream ?? shared }
    })
  }

  /** With an upstream, `model` is the provider's name for a model, so the only configuration takes any. */
  pick(id: unknown, model: unknown): Config {
    const [first] = this.all
    const asked = id ?? (this.all.length === 1 && first?.upstream ? undefined : model) ?? undefined
    const isOnly = this.#isSingle || (this.all.length === 1 && asked === undefined)
    const found = isOnly ? first : this.all.find(({ name }) => name === asked)
    if (found) return found
    throw new HttpError(
      404,
      'model_not_found',
      'model or guardrails.config_id must be one of the names at /v1/models.',
    )
  }
}
