/** A route of a provider's protocol. It goes to the configuration's upstream, else to its engine's model. */
import { isAscii } from 'node:buffer'
import { stringifyExact } from '../../content/exact-json.js'
import type { Model } from '../../engine/types.js'
import type { Json } from '../../util/json.js'
import { uncheckedFeature } from '../../verdict/fault.js'
import { type Exchange, type Send, toAnswer } from '../../wire/exchange.js'
import { guardRequest } from '../../wire/guard-request.js'
import { chat } from '../../wire/protocols/chat/index.js'
import { type Match, rewind } from '../../wire/routes.js'
import { findCloud } from '../../wire/surroundings.js'
import { findTransport } from '../../wire/transport.js'
import { readBody } from '../body.js'
import type { Config } from '../configs.js'
import { HttpError } from '../errors.js'
import { sendEvents } from '../event-stream.js'
import { sendToModel } from '../model.js'
import { modelRequestSchema, parseRequest, requestSchema } from '../requests.js'
import type { ServedRequest } from '../served-request.js'
import { sendUpstream } from '../upstream.js'
import { needsUpstream, passOn } from './pass-on.js'
import { prepare, type Service } from './route.js'

const NO_BODY = { bytes: undefined, json: {}, exact: {} }

export async function generation(
  served: ServedRequest,
  service: Service,
  route: Match,
): Promise<Response> {
  const { request, url } = served
  const hasBody = route.holds !== 'reply' || request.headers.get('content-length')?.match(/[1-9]/)
  let { bytes, json, exact }: { bytes: Uint8Array | undefined; json: Json; exact: Json } = hasBody
    ? await readBody(served)
    : NO_BODY
  const asked = parseRequest(requestSchema, json)
  const described = route.protocol.describe(url, json)
  const { config, options } = await prepare(
    served,
    service,
    { ...asked, model: asked.model ?? described.model },
    json,
  )
  const { engine, upstream } = config
  const { guardrails, ...body } = upstream ? exact : readForModel(route, config, json)

  /**
   * Gives the bytes to send, and shrinks the request's share of the budget. After that only the parsed body is
   * kept, which takes one or two bytes for each character, and twice that if it was edited.
   */
  function takeBody(isChanged: boolean) {
    const sent = isChanged || guardrails !== undefined ? Buffer.from(stringifyExact(body)) : bytes
    const isDense = served.memory.size > 2 * (bytes?.length ?? 0)
    if (bytes && !isDense)
      served.memory.shrink(((isAscii(bytes) ? 1.5 : 2.5) * (isChanged ? 2 : 1)) / 8)
    bytes = undefined
    return sent
  }

  let headers: Record<string, string> = {}
  const send: Send = upstream
    ? async (isChanged, { caller: { signal } }, meter) => {
        const answer = await sendUpstream(upstream, {
          served,
          keys: service.keys,
          body: takeBody(isChanged),
          asked: rewind(route.protocol, url, engine),
          signal,
        })
        headers = answer.headers
        return toAnswer(answer.status, headers['content-type'], described, answer.bytes, meter)
      }
    : sendToModel(engine.model as Model, body)
  const exchange: Exchange = {
    route,
    url,
    headers: request.headers,
    body,
    model: upstream ? undefined : engine.model,
    cloud: upstream && findCloud(upstream.url, request.headers),
    send,
    pass: (isChanged) => passOn(served, service, config, takeBody(isChanged)),
    blocksWithError: config.onBlock === 'error',
    budget: served.memory,
    showsVerdict: !upstream || options.log,
  }
  const guarded = await guardRequest(engine, served.context, exchange, options)

  if ('passed' in guarded) {
    guarded.passed.headers.set('x-guardrails-status', guarded.result.status)
    return guarded.passed
  }
  if ('stream' in guarded)
    return sendEvents(served, guarded, headers, engine.streaming.idleTimeoutMs)
  if (guarded.type) headers['content-type'] = guarded.type
  headers['x-guardrails-status'] = guarded.result.status
  return served.reply(guarded.text, guarded.status, headers)
}

function readForModel({ protocol, holds }: Match, { engine, name }: Config, json: Json): Json {
  if (protocol !== chat || holds !== 'generation') throw needsUpstream()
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
