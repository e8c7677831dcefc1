/** What each of the providers' routes holds for rails to check. */
import { readProse } from '../content/prose.js'
import { type Json, parseJson, toList } from '../util/json.js'
import { unreadable } from '../verdict/fault.js'
import type { Prompt, Protocol } from './protocol.js'
import { chat } from './protocols/chat/index.js'
import { messages } from './protocols/messages/index.js'
import { responses } from './protocols/responses/index.js'

export interface Route {
  readonly protocol: Protocol
  /** A `generation` has text both ways. A `prompt` only sends text, and a `reply` only fetches it. */
  readonly holds: 'generation' | 'prompt' | 'reply'
}

/** By the end of the path, so that Azure's and gateways' paths match too. */
const ROUTES: [method: RegExp, path: RegExp, Route][] = [
  [/POST/, /\/chat\/completions$/, { protocol: chat, holds: 'generation' }],
  [/POST/, /\/responses$/, { protocol: responses, holds: 'generation' }],
  [/POST/, /(?<!\/threads\/[^/]+)\/messages$/, { protocol: messages, holds: 'generation' }],
  [/POST/, /\/responses\/input_tokens$/, { protocol: responses, holds: 'prompt' }],
  [/POST/, /\/messages\/count_tokens$/, { protocol: messages, holds: 'prompt' }],
  [
    /POST/,
    /\/embeddings$/,
    { protocol: { ...chat, readRequest: readEmbeddings }, holds: 'prompt' },
  ],
  [/GET|POST/, /\/chat\/completions\/[^/]+$/, { protocol: chat, holds: 'reply' }],
  [/GET/, /\/responses\/[^/]+$/, { protocol: responses, holds: 'reply' }],
  [/POST/, /\/responses\/[^/]+\/cancel$/, { protocol: responses, holds: 'reply' }],
]

/** These give what a model wrote, in a shape of their own. */
const FETCHES_TEXT =
  /\/chat\/completions(?:$|\/)|\/(?:items|input_items|results|content|events)(?:$|\/)|\/threads(?:$|\/)/

export function findRoute(method: string, path: string): Route | undefined {
  return ROUTES.find(([methods, paths]) => methods.test(method) && paths.test(path))?.[2]
}

/** Whether a request to any other route carries text, or asks for it. */
export function hasText(method: string, path: string, body: unknown): boolean {
  if (method === 'DELETE' || /\/oauth2?\/(?:[^/]+\/)*token$/.test(path)) return false
  if (FETCHES_TEXT.test(path)) return true
  if (!body) return false
  const json = typeof body === 'string' ? parseJson(body) : undefined
  // A batch names its file by ID, and its route in `endpoint`.
  return json === undefined || readProse(json, /^metadata$/) !== ''
}

function readEmbeddings(body: Json): Prompt {
  const texts = typeof body.input === 'string' ? [body.input] : toList(body.input)
  if (texts.length === 0 || texts.some((text) => typeof text !== 'string'))
    throw unreadable('rails cannot read an input of tokens: send text')
  return {
    messages: [],
    texts,
    write: (_, checked) => ({ ...body, input: Array.isArray(body.input) ? checked : checked[0] }),
  }
}
