/** The engines that one server offers, by name. */
import { type Engine, getEngine, isEngine } from '../engine/guarded-call.js'
import type { Rails } from '../engine/types.js'
import { HttpError } from './errors.js'

/** One engine, which answers to any name, or several by their names. */
export type ServedRails = Rails | Readonly<Record<string, Rails>>

export interface Config {
  /** A single engine has its model's name, if it has a model. */
  readonly name: string | undefined
  readonly rails: Rails
  readonly engine: Engine
}

export class Configs {
  readonly all: readonly Config[]
  readonly #isSingle: boolean

  /** @throws TypeError, naming `caller`, for anything but engines. */
  constructor(served: ServedRails, caller: string) {
    const named = isEngine(served) ? [] : Object.entries<Rails>(Object(served))
    this.#isSingle = named.length === 0
    if (this.#isSingle) {
      const engine = getEngine(served, caller)
      this.all = [{ name: engine.model?.name, rails: served as Rails, engine }]
    } else {
      this.all = named.map(([name, rails]) => ({
        name,
        rails,
        engine: getEngine(rails, `${caller}: ${name}`),
      }))
    }
  }

  pick(asked: unknown): Config {
    const isOnly = this.#isSingle || (this.all.length === 1 && (asked ?? undefined) === undefined)
    const found = isOnly ? this.all[0] : this.all.find(({ name }) => name === asked)
    if (found) return found
    throw new HttpError(
      404,
      'model_not_found',
      'model or guardrails.config_id must be one of the names at /v1/models.',
    )
  }
}
