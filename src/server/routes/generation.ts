/** A route of a provider's protocol. It goes to the configuration's upstream, else to its engine's model. */
import { isAscii } from 'node:buffer'
import { stringifyExact } from '../../content/exact-json.js'
import { GuardedCall } from '../../engine/guarded-call.js'
import type { Model } from '../../engine/types.js'
import { COUNTED_ELSEWHERE } from '../../telemetry/chat-span.js'
import type { Json } from '../../util/json.js'
import { uncheckedFeature } from '../../verdict/fault.js'
import { isEventStream, type Send, toAnswer } from '../../wire/exchange.js'
import { guardPrompt, guardRequest } from '../../wire/guard-request.js'
import { chat } from '../../wire/protocols/chat/index.js'
import { type Match, rewind } from '../../wire/routes.js'
import { findTransport } from '../../wire/transport.js'
import { toProblem } from '../../wire/verdict.js'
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
  const { model: name, streams } = route.protocol.describe(url, json)
  const { config, options, caller } = await prepare(
    served,
    service,
    { ...asked, model: asked.model ?? name },
    json,
  )
  const { engine, upstream } = config
  const { guardrails, ...body } = upstream ? exact : readForModel(route, config, json)
  const blocksWithError = config.onBlock === 'error'
  // A stored reply's tokens were counted when it was made.
  const model = upstream
    ? {
        name: name ?? '',
        provider: route.protocol.provider,
        [COUNTED_ELSEWHERE]: () => route.holds === 'reply',
      }
    : (engine.model as Model)
  const operation = route.holds === 'prompt' ? 'check' : streams ? 'stream' : 'generate'
  const call = new GuardedCall(engine, operation, served.context, {
    model: model.name,
    caller,
    ...options,
  })
  served.onOpen(call)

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

  if (route.holds === 'prompt') {
    const { result, isChanged } = await guardPrompt(call, { route, url, body })
    const own = { 'x-guardrails-status': result.status }
    if (result.status !== 'blocked')
      return passOn(served, service, config, takeBody(isChanged), own)
    const problem = toProblem(result, blocksWithError ? 403 : 400)
    return served.reply(route.protocol.toError(problem).body, problem.status, own)
  }

  let headers: Record<string, string> = {}
  const send: Send = upstream
    ? async (isChanged, signal, meter) => {
        const answer = await sendUpstream(upstream, {
          served,
          keys: service.keys,
          body: takeBody(isChanged),
          asked: rewind(route.protocol, url, engine),
          signal,
        })
        headers = answer.headers
        const isStream = answer.status < 300 && isEventStream(headers['content-type'], streams)
        return toAnswer(answer.status, isStream, answer.bytes, meter)
      }
    : sendToModel(model as Model, body, call)
  const guarded = await guardRequest(call, {
    route,
    url,
    headers: request.headers,
    body,
    streams,
    model,
    send,
    blocksWithError,
    budget: served.memory,
    showsVerdict: !upstream || options.log,
  })

  if ('stream' in guarded)
    return sendEvents(served, guarded.stream, headers, engine.streaming.idleTimeoutMs)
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
