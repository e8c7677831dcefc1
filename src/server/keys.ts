/** Which configurations a request may use, and which of them it gets. */
import { digest } from '../util/digest.js'
import { KEY_HEADERS } from '../wire/surroundings.js'
import type { Config } from './configs.js'
import { HttpError } from './errors.js'

/** All that a client can see of the server. */
export interface Grant {
  readonly configs: readonly Config[]
  /** The one that it gets without naming it. */
  readonly only: Config | undefined
}

export class Keys {
  /** By digest, so that the time of a look-up says nothing about a key. */
  readonly #grants = new Map<string, Grant>()
  readonly #withoutKey: Grant | undefined

  /**
   * `apiKey` opens all. With no key anywhere, none is needed.
   * @throws TypeError if only some configurations would need one.
   */
  constructor(configs: readonly Config[], apiKey: string | undefined) {
    for (const config of configs) {
      for (const key of new Set(config.keys?.map(digest)))
        this.#grants.set(key, toGrant([...(this.#grants.get(key)?.configs ?? []), config]))
    }
    if (apiKey) this.#grants.set(digest(apiKey), toGrant(configs))
    const open = apiKey ? undefined : configs.find(({ keys }) => !keys)
    if (open && configs.some(({ keys }) => keys))
      throw new TypeError(
        `railtrace: the configuration "${open.label}" has no keys beside one that has some, so anyone could use it: give it keys, or set a key for the whole server`,
      )
    if (open) this.#withoutKey = toGrant(configs)
  }

  /** @throws HttpError 401 if the request may use none. */
  open(headers: Headers): Grant {
    if (this.#withoutKey) return this.#withoutKey
    // With this header, the others have the provider's key.
    const own = headers.get('x-railtrace-key')
    const grant =
      own === null
        ? KEY_HEADERS.map((name) => this.#find(headers.get(name))).find(Boolean)
        : this.#find(own)
    if (grant) return grant
    throw new HttpError(401, 'invalid_api_key', 'The key for this server is missing or wrong.', {
      'www-authenticate': 'Bearer',
    })
  }

  /** Whether a header's value is one of this server's keys. */
  has(header: string): boolean {
    return this.#grants.size > 0 && this.#find(header) !== undefined
  }

  #find(header: string | null): Grant | undefined {
    return header ? this.#grants.get(digest(header.replace(/^bearer +/i, ''))) : undefined
  }
}

/**
 * The configuration that a request names by `id`, else by `model`. With an upstream, `model` is the
 * provider's name for a model, so a client's only configuration takes any.
 */
export function pickConfig({ configs, only }: Grant, id: unknown, model: unknown): Config {
  const name = id ?? (only?.upstream ? undefined : model) ?? undefined
  const isUnnamed = only && (name === undefined || only.label === undefined)
  const found = isUnnamed ? only : configs.find(({ label }) => label === name)
  if (found) return found
  throw new HttpError(
    404,
    'model_not_found',
    'model or guardrails.config_id must be one of the names at /v1/models.',
  )
}

function toGrant(configs: readonly Config[]): Grant {
  return { configs, only: configs.length === 1 ? configs[0] : undefined }
}
