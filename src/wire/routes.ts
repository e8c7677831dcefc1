/** Which protocol a request is in, and what it holds for rails to check. */
import { hasText } from '../content/places.js'
import { Prompt } from '../content/prompt.js'
import { readProse } from '../content/prose.js'
import { changesReplies, type Engine } from '../engine/engine.js'
import { type Json, parseJson } from '../util/json.js'
import { isUnreadable } from '../verdict/fault.js'
import type { Around, Protocol, Route } from './protocol.js'
import { chat } from './protocols/chat/index.js'
import { gemini, vertex } from './protocols/gemini/index.js'
import { messages } from './protocols/messages/index.js'
import { responses } from './protocols/responses/index.js'
import { readUpdate } from './requests.js'

export interface Match extends Route {
  readonly protocol: Protocol
}

const PROTOCOLS = [chat, responses, messages, vertex, gemini]
const ROUTES = PROTOCOLS.flatMap((protocol) =>
  protocol.routes.map((route): Match => ({ ...route, protocol })),
)

const SIGN_IN = /\/oauth2?\/(?:[^/]+\/)*token$/

export function findRoute(method: string, path: string): Match | undefined {
  return ROUTES.find((route) => route.method.test(method) && route.path.test(path))
}

/** The protocol in whose shape an error is written, for a request that has no route. */
export function guessProtocol(headers: Headers): Protocol {
  return PROTOCOLS.find(({ isClient }) => isClient?.(headers)) ?? chat
}

/** A request that cannot be read gives a prompt with a `problem`. */
export function readPrompt(route: Pick<Route, 'readRequest'>, body: Json, around: Around): Prompt {
  const prompt = new Prompt()
  try {
    route.readRequest?.(body, prompt, around)
  } catch (error) {
    if (!isUnreadable(error)) throw error
    prompt.problem = error
  }
  return prompt
}

/** Whether a request to any other route carries text, or asks for it. */
export function carriesText(method: string, path: string, body: unknown): boolean {
  if (method === 'DELETE' || SIGN_IN.test(path)) return false
  if (PROTOCOLS.some(({ fetchesText }) => fetchesText?.test(path))) return true
  if (!body) return false
  const json = typeof body === 'string' ? parseJson(body) : undefined
  // A batch names its file by ID, and its route in `endpoint`.
  return json === undefined || readProse({ ...json, metadata: undefined }) !== ''
}

/** The route for a body that has no prose for a model. Data rails still read it, since its `metadata` may have a value. */
export function toUpdateRoute(path: string, body: unknown, headers: Headers): Match | undefined {
  if (typeof body !== 'string' || SIGN_IN.test(path) || !hasText(parseJson(body))) return undefined
  return {
    method: /./,
    path: /./,
    holds: 'prompt',
    readRequest: readUpdate,
    protocol: guessProtocol(headers),
  }
}

/** Where the request goes, if that is not `url`. */
export function rewind({ resumesBy }: Protocol, url: URL, engine: Engine): URL | undefined {
  if (!resumesBy || !url.searchParams.has(resumesBy) || !changesReplies(engine)) return undefined
  const whole = new URL(url)
  whole.searchParams.delete(resumesBy)
  return whole
}
