import { context } from '@opentelemetry/api'
import { z } from 'zod'
import { parseExact, stringifyExact } from '../content/exact-json.js'
import { currentContext } from '../context/manager.js'
import { hideIdsFromProvider } from '../context/scope.js'
import { checksReplies, checksRequests, getEngine } from '../engine/engine.js'
import type { AnyContext, CheckResult, Rails } from '../engine/types.js'
import { unawaited } from '../telemetry/errors.js'
import { declareRequests } from '../telemetry/metrics.js'
import { isRecord, type Json } from '../util/json.js'
import { aFunction, validate } from '../util/validate.js'
import { uncheckedFeature, unreadable } from '../verdict/fault.js'
import { type Exchange, fromResponse } from './exchange.js'
import { toErrorResponse, toResponse } from './fetch-responses.js'
import { guardRequest } from './guard-request.js'
import { describeProblem } from './problems.js'
import {
  carriesText,
  findRoute,
  guessProtocol,
  type Match,
  rewind,
  toUpdateRoute,
} from './routes.js'
import { findCloud, isCountedElsewhere, readKeys, toSentHeaders } from './surroundings.js'

/** The options of `guardFetch`. */
export interface GuardFetchOptions<Context = AnyContext> {
  /** What sends the requests. Default: the global `fetch`. */
  fetch?: typeof fetch | undefined
  /** `refusal` answers a block with a 200 in the protocol's own shape, `error` with a 403. Default `refusal`. */
  onBlock?: 'refusal' | 'error' | undefined
  /** Gets the verdict once for each request, also for a stream. */
  onResult?: ((result: CheckResult) => void) | undefined
  /** Gives the rails' `context` for a request. */
  context?: ((request: { url: URL; body: Json }) => Context | Promise<Context>) | undefined
  /** What becomes of a route or feature whose text the rails cannot see. Default `refuse`. */
  unchecked?: 'refuse' | 'pass' | undefined
}

const optionsSchema = z.strictObject({
  fetch: aFunction<typeof fetch>().optional(),
  onBlock: z.enum(['refusal', 'error']).default('refusal'),
  onResult: aFunction<(result: CheckResult) => unknown>().optional(),
  context: aFunction<NonNullable<GuardFetchOptions['context']>>().optional(),
  unchecked: z.enum(['refuse', 'pass']).default('refuse'),
})

const IN_A_CLOUD = /\/model\/.+\/(?:invoke|converse)|rawpredict$/
const USE_MIDDLEWARE =
  "Guard this client through its middleware option, or with railtrace's middleware for the AI SDK or LangChain"

/** A call of `fetch`. `send` makes it, with another body or signal if they are given. */
interface Outgoing {
  readonly url: URL
  readonly text: string
  readonly headers: Headers
  readonly signal: AbortSignal | undefined
  send(body?: string, signal?: AbortSignal): Promise<Response>
}

/**
 * Makes a `fetch` that runs rails on a client's model calls: OpenAI's chat completions and Responses,
 * Anthropic's Messages and Google's Gemini, whole or streamed.
 *
 * @example
 * const client = new Anthropic({ fetch: guardFetch(rails) })
 */
export function guardFetch<Context = AnyContext>(
  rails: Rails<Context>,
  options: GuardFetchOptions<NoInfer<Context>> = {},
): typeof fetch {
  const engine = getEngine(rails, 'guardFetch')
  const settings = validate(optionsSchema, options, 'guardFetch')
  const passesUnchecked = settings.unchecked === 'pass'
  const passesAll = passesUnchecked || !(checksRequests(engine) || checksReplies(engine))
  declareRequests()
  const blocksWithError = settings.onBlock === 'error'

  const onResult = settings.onResult && unawaited(settings.onResult, 'the onResult of guardFetch')

  async function guard(route: Match, { url, text, headers, signal, send }: Outgoing) {
    const body = route.holds === 'reply' && !text ? {} : parseExact(text)
    if (!isRecord(body)) {
      if (passesAll) return send()
      throw uncheckedFeature('a body that is no JSON object')
    }
    const railsContext = settings.context && (await settings.context({ url, body }))
    const ctx = currentContext()
    const write = (isChanged: boolean) => (isChanged ? stringifyExact(body) : undefined)
    let response: Response | undefined
    const exchange: Exchange = {
      route,
      url,
      headers,
      body,
      passesUnchecked,
      blocksWithError,
      isCounted: isCountedElsewhere(ctx),
      cloud: findCloud(url, headers),
      pass: (isChanged) => send(write(isChanged)),
      async send(isChanged, { caller }, meter) {
        // Only a speculative request can be blocked before its body is there to be cancelled.
        response = await send(write(isChanged), engine.speculative ? caller.signal : undefined)
        return fromResponse(response, route.protocol.describe(url, body), caller.signal, meter)
      },
    }
    const guarded = await guardRequest(engine, ctx, exchange, {
      signal,
      isInner: true,
      apiKey: url.origin + readKeys(headers, url),
      context: railsContext,
      onResult,
    })
    return toResponse(guarded, response, route.protocol)
  }

  return async (input, init = {}) => {
    const request = input instanceof Request ? input : undefined
    const url = new URL(request?.url ?? String(input))
    const method = (init.method ?? request?.method ?? 'GET').toUpperCase()
    const path = url.pathname.replace(/\/+$/, '').toLowerCase()
    const given = init.headers ?? request?.headers
    const headers = given instanceof Headers ? given : new Headers(given)
    const payload = init.body ?? request?.body
    const known = findRoute(method, path)
    const isRefused = !known && carriesText(method, path, payload)
    const route = known ?? (isRefused ? undefined : toUpdateRoute(path, payload, headers))
    const signal = init.signal ?? request?.signal
    const bytes =
      route && payload && typeof payload !== 'string'
        ? await new Response(payload).arrayBuffer()
        : undefined

    const whole = route && rewind(route.protocol, url, engine)

    function send(body?: string, own?: AbortSignal) {
      if (body !== undefined && headers.get('authorization')?.startsWith('AWS4-'))
        throw unreadable(`a rail changed a body that AWS's signature covers. ${USE_MIDDLEWARE}`)
      const sent = {
        ...init,
        headers: toSentHeaders(headers, body !== undefined),
        body: body ?? bytes ?? init.body ?? null,
        signal: own ?? signal ?? null,
      }
      return context.with(hideIdsFromProvider(context.active()), () =>
        (settings.fetch ?? fetch)(whole ?? input, sent),
      )
    }
    try {
      if (route)
        return await guard(route, {
          url,
          headers,
          text: bytes ? new TextDecoder().decode(bytes) : String(payload ?? ''),
          signal,
          send,
        })
      if (passesAll || !isRefused) return await send()
      const hint = IN_A_CLOUD.test(path) ? `. ${USE_MIDDLEWARE}` : ''
      throw uncheckedFeature(`${method} ${url.pathname}${hint}`)
    } catch (error) {
      // Clients retry whatever their `fetch` throws, and hide its message.
      const problem = describeProblem(error)
      if (!problem) throw error
      return toErrorResponse(route?.protocol ?? guessProtocol(headers), problem)
    }
  }
}
