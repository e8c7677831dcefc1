/** A model call, which goes to the configuration's upstream, else to its engine's model. */
import { stringifyExact } from '../../content/exact-json.js'
import { GuardedCall } from '../../engine/guarded-call.js'
import type { Model } from '../../engine/types.js'
import type { Json } from '../../util/json.js'
import { uncheckedFeature } from '../../verdict/fault.js'
import type { Send } from '../../wire/exchange.js'
import { guardRequest } from '../../wire/guard-request.js'
import { chat } from '../../wire/protocols/chat/index.js'
import { findRoute, type Match } from '../../wire/routes.js'
import { findTransport } from '../../wire/transport.js'
import { readBody } from '../body.js'
import type { Config } from '../configs.js'
import { HttpError } from '../errors.js'
import { sendEvents } from '../event-stream.js'
import { sendToModel } from '../model.js'
import { modelRequestSchema, parseRequest, requestSchema } from '../requests.js'
import { sendUpstream } from '../upstream.js'
import { prepare, type RouteHandler } from './route.js'

export const generation: RouteHandler = async (served, service) => {
  const { bytes, json, exact } = await readBody(served)
  const { config, options, caller } = prepare(served, service, parseRequest(requestSchema, json))
  const { engine, upstream } = config
  const route = findRoute('POST', served.route) as Match
  const { guardrails, ...body } = upstream ? exact : readForModel(route, config, json)
  const url = new URL(served.request.url)
  const { model: name = '', streams } = route.protocol.describe(url, body)
  const model = upstream ? { name, provider: route.protocol.provider } : (engine.model as Model)
  const operation = streams ? 'stream' : 'generate'
  const call = new GuardedCall(engine, operation, served.context, {
    model: model.name,
    caller,
    ...options,
  })
  served.onOpen(call)

  const headers: Record<string, string> = {}
  const send: Send = upstream
    ? (isChanged, { signal }) => {
        const written = isChanged || guardrails !== undefined ? stringifyExact(body) : bytes
        const outgoing = { served, keys: service.keys, body: written, streams, signal }
        return sendUpstream(upstream, outgoing, headers)
      }
    : sendToModel(model as Model, body, call.span.roundTripId)
  const showsVerdict = !upstream || options.log
  const guarded = await guardRequest(call, { route, url, body, streams, model, send, showsVerdict })

  if ('stream' in guarded)
    return sendEvents(served, guarded.stream, headers, engine.streaming.idleTimeoutMs)
  if (guarded.type) headers['content-type'] = guarded.type
  headers['x-guardrails-status'] = guarded.result.status
  return served.reply(guarded.text, guarded.status, headers)
}

function readForModel({ protocol }: Match, { engine, name }: Config, json: Json): Json {
  if (protocol !== chat)
    throw new HttpError(404, 'not_found', 'This route needs a configuration with an upstream.')
  const body = parseRequest(modelRequestSchema, json)
  if (!engine.model) {
    const message = 'These rails have no model and no upstream. Use /v1/checks.'
    throw new HttpError(404, 'model_not_found', message)
  }
  // Any other model hands back one message.
  const lost = ((body.n ?? 1) > 1 && 'n above 1') || (body.logprobs && 'logprobs')
  if (lost && !findTransport(engine.model)) throw uncheckedFeature(String(lost))
  return { ...body, model: name }
}
