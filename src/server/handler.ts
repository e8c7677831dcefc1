import { createHash, timingSafeEqual } from 'node:crypto'
import { Hono, type MiddlewareHandler } from 'hono'
import type { ContentfulStatusCode } from 'hono/utils/http-status'
import { z } from 'zod'
import { engineOf } from '../engine/create-rails.js'
import type { Rails } from '../engine/types.js'
import { validate } from '../util/validate.js'
import { limitBody } from './body.js'
import { HttpError, toHttpError } from './errors.js'
import { checks, completions } from './routes.js'

/** The options of `createHandler`. */
export interface HandlerOptions {
  /** The bearer key that clients must send. Default: none is needed. */
  apiKey?: string | undefined
  /** Takes the conversation and round-trip IDs from incoming baggage, which any client can send. */
  trustBaggage?: boolean | undefined
  /** Lets a client ask for the generation log. It holds checked text, blocked text included. */
  exposeLog?: boolean | undefined
}

const optionsSchema = z.strictObject({
  apiKey: z
    .string()
    .trim()
    .regex(/^[!-~]+$/, 'expected printable ASCII with no spaces')
    .optional(),
  trustBaggage: z.boolean().default(false),
  exposeLog: z.boolean().default(false),
})

/** Serves rails over OpenAI's chat completions protocol, and on their own at `/v1/checks`. */
export function createHandler(
  rails: Rails,
  options: HandlerOptions = {},
): (request: Request) => Promise<Response> {
  const modelName = engineOf(rails, 'createHandler').model?.name
  const { apiKey, ...policy } = validate(optionsSchema, options, 'createHandler')
  const service = { rails, modelName, ...policy }
  const refuse =
    (...args: ConstructorParameters<typeof HttpError>) =>
    () => {
      throw new HttpError(...args)
    }
  const postOnly = refuse(405, 'method_not_allowed', 'Use POST.', { allow: 'POST' })

  const app = new Hono({ strict: false })
  app.get('/healthz', (c) => c.json({ status: 'ok' }))
  if (apiKey) app.use(requireKey(apiKey))
  app.post('/v1/chat/completions', limitBody, (c) => completions(c, service)).all(postOnly)
  app.post('/v1/checks', limitBody, (c) => checks(c, service)).all(postOnly)
  app.all(
    '*',
    refuse(404, 'not_found', 'The routes are /v1/chat/completions, /v1/checks and /healthz.'),
  )
  app.onError((error, c) => {
    const { body, status, headers } = toHttpError(error)
    return c.json(body, status as ContentfulStatusCode, headers)
  })
  return async (request) => app.fetch(request)
}

/** Not Hono's `bearerAuth`, which answers 400 to a malformed header and refuses many keys. */
function requireKey(apiKey: string): MiddlewareHandler {
  const digest = (key: string) => createHash('sha256').update(key).digest()
  const expected = digest(apiKey)
  return (c, next) => {
    const sent = /^bearer +(.+)$/i.exec(c.req.header('authorization') ?? '')?.[1] ?? ''
    if (timingSafeEqual(digest(sent), expected)) return next()
    throw new HttpError(401, 'invalid_api_key', 'The bearer key is missing or wrong.', {
      'www-authenticate': 'Bearer',
    })
  }
}
