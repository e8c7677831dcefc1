/** What the routes that run rails share. */
import { updateScope } from '../../context/scope.js'
import { errorType } from '../../telemetry/errors.js'
import type { Json } from '../../util/json.js'
import { readKeys } from '../../wire/surroundings.js'
import { HttpError } from '../errors.js'
import { type Grant, type Keys, pickConfig } from '../keys.js'
import { adoptClaims, toUser } from '../request-context.js'
import type { ServedRequest } from '../served-request.js'

export interface Service {
  readonly grant: Grant
  readonly keys: Keys
  readonly policy: Readonly<Record<'trustBaggage' | 'exposeLog' | 'recordUser', boolean>>
}

export type RouteHandler = (served: ServedRequest, service: Service) => Response | Promise<Response>

/** What a request says of itself. */
interface Asked {
  readonly model?: unknown
  readonly user?: unknown
  readonly safety_identifier?: unknown
  readonly metadata?: Json
  readonly roundTripId?: unknown
  readonly guardrails?:
    | { config_id?: unknown; thread_id?: unknown; log?: boolean | null | undefined }
    | null
    | undefined
}

/** Picks the request's configuration, and puts it in its conversation and round trip. `body` is for the configuration's `context`. */
export async function prepare(
  served: ServedRequest,
  { grant, policy }: Service,
  asked: Asked,
  body: Json,
) {
  const { headers } = served.request
  const { guardrails, safety_identifier, user, metadata, roundTripId } = asked
  const config = pickConfig(grant, guardrails?.config_id, asked.model)
  served.entry.config = config.name
  served.context = adoptClaims(updateScope(served.context, { config: config.label }), headers, {
    threadId: guardrails?.thread_id,
    roundTripId,
    user: policy.recordUser ? safety_identifier || user || toUser(metadata?.user_id) : undefined,
    trustBaggage: policy.trustBaggage,
  })
  const log = policy.exposeLog && guardrails?.log === true
  let context: unknown
  try {
    context = config.context && (await config.context({ headers, body }))
  } catch (error) {
    // Its message may quote a key.
    throw new HttpError(
      500,
      'context_failed',
      `The configuration's context threw ${errorType(error)}.`,
    )
  }
  return {
    config,
    options: {
      signal: served.connection.signal,
      log,
      context,
      apiKey: readKeys(headers, served.url),
      onOpen: served.onOpen,
    },
  }
}
