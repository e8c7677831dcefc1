import { z } from 'zod'
import { validate } from '../util/validate.js'
import { guessProtocol } from '../wire/routes.js'
import { type Config, readConfigs, type ServedOptions, type ServedRails } from './configs.js'
import { type Connection, fromRequest } from './connection.js'
import { HttpError } from './errors.js'
import { Keys } from './keys.js'
import { findServedRoute, HEALTH } from './routes/index.js'
import { type LogEntry, ServedRequest } from './served-request.js'
import { aKey } from './upstream-options.js'

/** The options of `createHandler`. */
export interface HandlerOptions extends ServedOptions {
  /** The key that opens every configuration. With no key here or in any configuration, none is needed. */
  apiKey?: string | undefined
  /** Takes the conversation and round-trip IDs from incoming baggage, which any client can send. */
  trustBaggage?: boolean | undefined
  /** Lets a client ask for the generation log. It holds checked text, blocked text included. */
  exposeLog?: boolean | undefined
  /** Records a request's `safety_identifier`, else its `user`, as `user.id`. */
  recordUser?: boolean | undefined
}

type Handler = (request: Request) => Promise<Response>

const optionsSchema = z.strictObject({
  apiKey: aKey.optional(),
  trustBaggage: z.boolean().default(false),
  exposeLog: z.boolean().default(false),
  recordUser: z.boolean().default(false),
})

const NO_GRANT = { configs: [], only: undefined }

/**
 * Serves rails in front of a model or a provider, on their own at `/v1/checks`, and as LiteLLM's
 * guardrail. Of several engines, a request picks one by its key, `guardrails.config_id` or `model`.
 *
 * @example
 * export const POST = createHandler({ support: supportRails, sales: salesRails }, { apiKey })
 */
export function createHandler(rails: ServedRails, options: HandlerOptions = {}): Handler {
  const { upstream, onBlock, context, ...rest } = options
  const configs = readConfigs(rails, 'createHandler', { upstream, onBlock, context })
  const handle = createLoggingHandler(configs, rest)
  return (request) => handle(request, fromRequest(request))
}

export function createLoggingHandler(
  configs: readonly Config[],
  options: HandlerOptions,
  { onLog, isLocal }: { onLog?: (entry: LogEntry) => void; isLocal?: boolean } = {},
) {
  const { apiKey, ...policy } = validate(optionsSchema, options, 'createHandler')
  const keys = new Keys(configs, apiKey)

  return async (request: Request, connection: Connection): Promise<Response> => {
    const { headers } = request
    const url = new URL(request.url)
    const {
      name,
      handle,
      protocol = guessProtocol(headers),
    } = findServedRoute(request.method, url.pathname)
    const served = new ServedRequest(request, connection, url, name, protocol, onLog)
    try {
      // Codex falls back to HTTP at once only on this status.
      if (/websocket/i.test(headers.get('upgrade') ?? ''))
        throw new HttpError(
          426,
          'websocket_not_supported',
          'Rails cannot check a WebSocket. Use HTTP.',
        )
      if (isLocal && name !== HEALTH) assertLocal(url, headers.get('origin'))
      const grant = name === HEALTH ? NO_GRANT : keys.open(headers)
      return await handle(served, { grant, keys, policy })
    } catch (error) {
      const problem = served.noteError(error)
      return served.reply(served.protocol.toError(problem).body, problem.status, problem.headers)
    }
  }
}

export const LOOPBACK = /^(?:(?:[\w-]+\.)*localhost|\[?::1\]?|127(?:\.\d+){3})$/i

/** A web page can make a browser call a server on loopback, also under a name of the page's own. */
function assertLocal({ hostname }: URL, origin: string | null): void {
  if (
    LOOPBACK.test(hostname) &&
    (origin === null || LOOPBACK.test(URL.parse(origin)?.hostname ?? ''))
  )
    return
  throw new HttpError(
    403,
    'foreign_origin',
    'With no key, this server takes only a Host and an Origin on loopback.',
  )
}
