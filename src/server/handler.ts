import { createHash, timingSafeEqual } from 'node:crypto'
import { Hono, type Context as HonoContext } from 'hono'
import { z } from 'zod'
import { validate } from '../util/validate.js'
import { chat } from '../wire/protocols/chat/index.js'
import { Configs, type ServedRails } from './configs.js'
import { HttpError } from './errors.js'
import { checks, generation, models, type Service } from './routes.js'
import { type LogEntry, ServedRequest } from './served-request.js'
import { aKey, type UpstreamOptions } from './upstream.js'

/** The options of `createHandler`. */
export interface HandlerOptions {
  /** The bearer key that clients must send. Default: none is needed. */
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
type Route = (served: ServedRequest, service: Service) => Response | Promise<Response>

const optionsSchema = z.strictObject({
  apiKey: aKey.optional(),
  trustBaggage: z.boolean().default(false),
  exposeLog: z.boolean().default(false),
  recordUser: z.boolean().default(false),
})

const ROUTES: [path: string, method: 'GET' | 'POST', route: Route][] = [
  ['/v1/chat/completions', 'POST', generation],
  ['/v1/checks', 'POST', checks],
  ['/v1/models', 'GET', models],
  ['/healthz', 'GET', (served) => served.reply({ status: 'ok' })],
]

/**
 * Serves rails over OpenAI's chat completions protocol, and on their own at `/v1/checks`. Of several
 * engines, a request picks one by `guardrails.config_id` or `model`.
 *
 * @example
 * export const POST = createHandler({ support: supportRails, sales: salesRails }, { apiKey })
 */
export function createHandler(rails: ServedRails, options: HandlerOptions = {}): Handler {
  const { upstream, ...rest } = options
  return createLoggingHandler(new Configs(rails, 'createHandler', upstream), rest)
}

export function createLoggingHandler(
  configs: Configs,
  options: HandlerOptions,
  onLog?: (entry: LogEntry) => void,
): Handler {
  const { apiKey, ...policy } = validate(optionsSchema, options, 'createHandler')
  const expectedKey = apiKey && digest(apiKey)
  const isOwnKey = (header: string) =>
    Boolean(expectedKey && timingSafeEqual(digest(header.replace(/^bearer +/i, '')), expectedKey))
  const service = { configs, isOwnKey, ...policy }

  /** An unknown path is the client's text, so the log has `*` for it. */
  const serve = (path: string, route: Route) => async (c: HonoContext) => {
    const served = new ServedRequest(c.req.raw, path, chat, onLog)
    try {
      if (expectedKey && path !== '/healthz') assertKey(c.req.raw, expectedKey)
      return await route(served, service)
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

/** Not Hono's `bearerAuth`, which answers 400 to a malformed header and refuses many keys. */
function assertKey({ headers }: Request, expected: Buffer): void {
  const sent =
    headers.get('x-railtrace-key') ??
    /^bearer +(.+)$/i.exec(headers.get('authorization') ?? '')?.[1] ??
    ''
  if (timingSafeEqual(digest(sent), expected)) return
  throw new HttpError(401, 'invalid_api_key', 'The bearer key is missing or wrong.', {
    'www-authenticate': 'Bearer',
  })
}

function digest(key: string): Buffer {
  return createHash('sha256').update(key).digest()
}
