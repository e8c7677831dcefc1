/** Which headers go from a client to the provider, and back. */
import { KEY_HEADERS } from '../wire/surroundings.js'
import type { Keys } from './keys.js'
import type { Upstream } from './upstream-options.js'

/** Any other could carry an ID, or tell a gateway upstream to call another host. */
const SENT =
  /^(?:accept|user-agent|idempotency-key|http-referer|x-title|x-app|originator|x-codex-(?:turn-state|beta-features)|x-openai-subagent|x-goog-api-client|(?:anthropic|openai|x-stainless)-.+)$/
/** These say whose account is billed. They go on only beside the client's own key. */
const ACCOUNT =
  /^(?:openai-(?:organization|project)|anthropic-(?:workspace|user-profile|organization)-id|chatgpt-account-id|x-goog-user-project)$/
/** These are about one connection, or one host. */
const NOT_RETURNED =
  /^(?:connection|keep-alive|transfer-encoding|content-(?:length|encoding)|set-cookie|alt-svc|strict-transport-security|upgrade|trailer|proxy-.+)$/

export function hasOwnKey({ apiKey, headers }: Upstream): boolean {
  return apiKey !== undefined || Object.keys(headers).some((name) => KEY_HEADERS.includes(name))
}

/** `keyHeader` is where this provider takes a key. */
export function toUpstreamHeaders(
  given: Headers,
  upstream: Upstream,
  keys: Keys,
  keyHeader: string,
) {
  const headers: Record<string, string> = {}
  const isOperators = hasOwnKey(upstream)
  for (const [name, value] of given) {
    const isClients = KEY_HEADERS.includes(name) || ACCOUNT.test(name)
    if (isClients ? !isOperators && !keys.has(value) : SENT.test(name)) headers[name] = value
  }
  if (upstream.apiKey)
    headers[keyHeader] = (keyHeader === 'authorization' ? 'Bearer ' : '') + upstream.apiKey
  return Object.assign(headers, upstream.headers)
}

export function toReturnedHeaders(given: Record<string, unknown>): Record<string, string> {
  const headers: Record<string, string> = {}
  for (const name in given) {
    // The server's own request ID has that name.
    if (!NOT_RETURNED.test(name))
      headers[name === 'x-request-id' ? 'x-upstream-request-id' : name] = String(given[name])
  }
  return headers
}
