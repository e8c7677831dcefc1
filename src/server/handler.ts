import { Hono, type Context as HonoContext } from 'hono'
import { z } from 'zod'
import { validate } from '../util/validate.js'
import { findRoute, guessProtocol } from '../wire/routes.js'
import { type Config, readConfigs, type ServedRails } from './configs.js'
import { HttpError } from './errors.js'
import { Keys } from './keys.js'
import { checks } from './routes/checks.js'
import { generation } from './routes/generation.js'
import { litellm } from './routes/litellm.js'
import { models } from './routes/models.js'
import type { RouteHandler } from './routes/route.js'
import { type LogEntry, ServedRequest } from './served-request.js'
import { aKey, type UpstreamOptions } from './upstream.js'

/** The options of `createHandler`. */
export interface HandlerOptions {
  /** The key that opens every configuration. Without it, one that lists no `keys` needs none. */
  apiKey?: string | undefined
  /** Takes the conversation and round-trip IDs from incoming baggage, which any client can send. */
  trustBaggage?: boolean | undefined
  /** Lets a client ask for the generation log. It holds checked text, blocked text included. */
  exposeLog?: boolean | undefined
  /** Records a request's `safety_identifier`, else its `user`, as `user.id`. */
  recordUser?: boolean | undefined
  /** The provider to be a proxy for, in each configuration that names none of its own. */
  upstream?: UpstreamOptions | undefined
}

type Handler = (request: Request) => Promise<Response>

const optionsSchema = z.strictObject({
  apiKey: aKey.optional(),
  trustBaggage: z.boolean().default(false),
  exposeLog: z.boolean().default(false),
  recordUser: z.boolean().default(false),
})

const HEALTH = '/healthz'
const ROUTES: [path: string, method: 'GET' | 'POST', route: RouteHandler][] = [
  ['/v1/chat/completions', 'POST', generation],
  ['/v1/responses', 'POST', generation],
  ['/v1/messages', 'POST', generation],
  ['/v1/checks', 'POST', checks],
  ['/beta/litellm_basic_guardrail_api', 'POST', litellm],
  ['/v1/models', 'GET', models],
  [HEALTH, 'GET', (served) => served.reply({ status: 'ok' })],
]
const NO_GRANT = { configs: [], only: undefined }

/**
 * Serves rails in front of a model or a provider, on their own at `/v1/checks`, and as LiteLLM's
 * guardrail. Of several engines, a request picks one by its key, `guardrails.config_id` or `model`.
 *
 * @example
 * export const POST = createHandler({ support: supportRails, sales: salesRails }, { apiKey })
 */
export function createHandler(rails: ServedRails, options: HandlerOptions = {}): Handler {
  const { upstream, ...rest } = options
  return createLoggingHandler(readConfigs(rails, 'createHandler', upstream), rest)
}

export function createLoggingHandler(
  configs: readonly Config[],
  options: HandlerOptions,
  onLog?: (entry: LogEntry) => void,
): Handler {
  const { apiKey, ...policy } = validate(optionsSchema, options, 'createHandler')
  const keys = new Keys(configs, apiKey)

  /** An unknown path is the client's text, so the log has `*` for it. */
  const serve = (path: string, route: RouteHandler) => async (c: HonoContext) => {
    const { headers } = c.req.raw
    const spoken = findRoute('POST', path)?.protocol ?? guessProtocol(headers)
    const served = new ServedRequest(c.req.raw, path, spoken, onLog)
    try {
      const grant = path === HEALTH ? NO_GRANT : keys.open(headers)
      return await route(served, { grant, keys, policy })
    } catch (error) {
      const problem = served.noteError(error)
      return served.reply(served.protocol.toError(problem).body, problem.status, problem.headers)
    }
  }

  const app = new Hono({ strict: false })
  for (const [path, method, route] of ROUTES) {
    const refuse = () => {
      throw new HttpError(405, 'method_not_allowed', `Use ${method}.`, { allow: method })
    }
    app.all(path, (c) =>
      serve(path, c.req.method.replace('HEAD', 'GET') === method ? route : refuse)(c),
    )
  }
  app.notFound(
    serve('*', () => {
      throw new HttpError(
        404,
        'not_found',
        `The routes are ${ROUTES.map(([path]) => path).join(', ')}.`,
      )
    }),
  )
  return async (request) => app.fetch(request)
}
