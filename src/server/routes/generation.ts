/** A model call, which goes to the configuration's upstream, else to its engine's model. */
import { GuardedCall } from '../../engine/guarded-call.js'
import type { Model } from '../../engine/types.js'
import type { Json } from '../../util/json.js'
import { uncheckedFeature } from '../../verdict/fault.js'
import { stringifyExact } from '../../wire/exact-json.js'
import type { Send } from '../../wire/exchange.js'
import { guardRequest } from '../../wire/guard-request.js'
import { chat } from '../../wire/protocols/chat/index.js'
import { findUnsupported, sendToModel } from '../../wire/protocols/chat/send-to-model.js'
import { readBody } from '../body.js'
import type { Config } from '../configs.js'
import { HttpError } from '../errors.js'
import { sendEvents } from '../event-stream.js'
import { modelRequestSchema, parseRequest, requestSchema } from '../requests.js'
import type { ServedRequest } from '../served-request.js'
import { sendUpstream } from '../upstream.js'
import { prepare, type RouteHandler } from './route.js'

export const generation: RouteHandler = async (served, service) => {
  const { bytes, json, exact } = await readBody(served)
  const { config, options } = prepare(served, service, parseRequest(requestSchema, json))
  const { engine, upstream } = config
  const { protocol } = served
  const { guardrails, ...body } = upstream ? exact : readForModel(served, config, json)
  const model = upstream
    ? { name: String(body.model ?? ''), provider: protocol.provider }
    : (engine.model as Model)
  const operation = body.stream ? 'stream' : 'generate'
  const call = new GuardedCall(engine, operation, served.context, { model: model.name, ...options })
  served.onOpen(call)

  const headers: Record<string, string> = {}
  const holdsText = engine.rails.output.enforces && !engine.streaming.streamFirst
  const send: Send = upstream
    ? (sent, stop) => {
        const isSame = sent === body && guardrails === undefined
        const written = isSame ? bytes : stringifyExact(sent)
        const outgoing = { served, keys: service.keys, body: written, stream: body.stream, stop }
        return sendUpstream(upstream, outgoing, headers)
      }
    : sendToModel(model as Model, call.span.roundTripId, holdsText)
  const showsVerdict = !upstream || options.log
  const guarded = await guardRequest(call, { protocol, body, model, send, showsVerdict })

  if ('stream' in guarded)
    return sendEvents(served, guarded.stream, headers, engine.streaming.idleTimeoutMs)
  if (guarded.type) headers['content-type'] = guarded.type
  headers['x-guardrails-status'] = guarded.result.status
  return served.reply(guarded.text, guarded.status, headers)
}

function readForModel({ protocol }: ServedRequest, { engine, name }: Config, json: Json): Json {
  if (protocol !== chat)
    throw new HttpError(404, 'not_found', 'This route needs a configuration with an upstream.')
  const body = parseRequest(modelRequestSchema, json)
  if (!engine.model) {
    const message = 'These rails have no model and no upstream. Use /v1/checks.'
    throw new HttpError(404, 'model_not_found', message)
  }
  const feature = findUnsupported(body)
  if (feature) throw uncheckedFeature(feature)
  return { ...body, model: name }
}
