/** Which route a request is for. Those of the providers' protocols come from the table that `guardFetch` uses. */
import type { Protocol } from '../../wire/protocol.js'
import { findRoute } from '../../wire/routes.js'
import { HttpError } from '../errors.js'
import { checks } from './checks.js'
import { generation } from './generation.js'
import { litellm } from './litellm.js'
import { models } from './models.js'
import { withNoText } from './pass-on.js'
import type { RouteHandler } from './route.js'

export interface ServedRoute {
  /** For the log. It has nothing that the client chose. */
  readonly name: string
  readonly handle: RouteHandler
  readonly protocol?: Protocol
}

export const HEALTH = '/healthz'
const OWN: [method: string, name: string, path: RegExp, handle: RouteHandler][] = [
  ['POST', '/v1/checks', /^\/v1\/checks$/, checks],
  ['POST', '/beta/litellm_basic_guardrail_api', /^\/beta\/litellm_basic_guardrail_api$/, litellm],
  ['GET', '/v1/models', /^\/(?:openai(?:\/v1)?|v1\w*)\/models$/, models],
  ['GET', '/v1/models/*', /^\/(?:openai(?:\/v1)?|v1\w*)\/models\/\w[\w.:@-]*$/, withNoText],
  ['DELETE', '/v1/responses/*', /^\/(?:openai(?:\/v1)?|v1)\/responses\/\w[\w.-]*$/, withNoText],
  ['GET', HEALTH, /^\/healthz$/, (served) => served.reply({ status: 'ok' })],
]
/** What may stand before a protocol's route. With anything else, a client could reach the provider's other routes on the operator's key. */
const PREFIX = /^\/(?:openai(?:\/deployments\/[\w.-]+|\/v1)?|v1(?:alpha|beta1?)?)(?=\/[\w.:@/-]+$)/

export function findServedRoute(method: string, pathname: string): ServedRoute {
  const path = pathname.replace(/(?<=.)\/$/, '')
  const found = find(method === 'HEAD' && path === HEALTH ? 'GET' : method, path)
  if (found) return found
  const allowed = ['GET', 'POST', 'PATCH', 'DELETE'].filter((other) => find(other, path))
  const [allow] = allowed
  const error = allow
    ? new HttpError(405, 'method_not_allowed', `Use ${allowed.join(' or ')}.`, {
        allow: allowed.join(', '),
      })
    : new HttpError(
        404,
        'not_found',
        'The routes are those of chat completions, Responses, Messages and Gemini, embeddings, /v1/models and /v1/checks.',
      )
  return { name: '*', ...(allow && find(allow, path)), handle: () => Promise.reject(error) }
}

function find(method: string, path: string): ServedRoute | undefined {
  const rest = path.replace(PREFIX, '')
  const route = rest === path ? undefined : findRoute(method, rest)
  if (route && rest.search(route.path) === 0) {
    const own: string[] = route.path.source.match(/\w{3,}/g) ?? []
    const name = `/v1${rest.replace(/[^/:]+/g, (word) => (own.includes(word) ? word : '*'))}`
    return {
      name,
      protocol: route.protocol,
      handle: (served, service) => generation(served, service, route),
    }
  }
  const [, name, , handle] = OWN.find((own) => own[0] === method && own[2].test(path)) ?? []
  return name && handle ? { name, handle } : undefined
}
