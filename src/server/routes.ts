/** The routes that run or list rails. */
import { context } from '@opentelemetry/api'
import type { z } from 'zod'
import { updateScope } from '../context/scope.js'
import { GuardedCall } from '../engine/guarded-call.js'
import { check } from '../engine/methods/check.js'
import type { Json } from '../util/json.js'
import { uncheckedFeature } from '../verdict/fault.js'
import { parseExact, stringifyExact } from '../wire/exact-json.js'
import type { Send } from '../wire/exchange.js'
import { guardRequest } from '../wire/guard-request.js'
import { findUnsupported, sendToModel } from '../wire/protocols/chat/send-to-model.js'
import { toVerdict } from '../wire/verdict.js'
import { readBody } from './body.js'
import type { Config, Configs } from './configs.js'
import { HttpError } from './errors.js'
import { sendEvents } from './event-stream.js'
import { adoptClaims } from './request-context.js'
import { checksSchema, modelRequestSchema, parseRequest, requestSchema } from './requests.js'
import type { ServedRequest } from './served-request.js'
import { sendUpstream } from './upstream.js'

export interface Service {
  readonly configs: Configs
  readonly trustBaggage: boolean
  readonly exposeLog: boolean
  readonly recordUser: boolean
  isOwnKey(header: string): boolean
}

const STARTED = Math.floor(Date.now() / 1000)

export function models(served: ServedRequest, { configs }: Service): Response {
  const names = configs.all.flatMap(({ name }) => name ?? [])
  return served.reply({
    object: 'list',
    data: names.map((id) => ({ id, object: 'model', created: STARTED, owned_by: 'railtrace' })),
  })
}

export async function checks(served: ServedRequest, service: Service): Promise<Response> {
  const body = parseRequest(checksSchema, (await readBody(served)).json)
  const { config, options } = prepare(served, service, body)
  const request = {
    ...options,
    messages: body.messages,
    types: body.guardrails?.rail_types ?? undefined,
  }
  const result = await context.with(served.context, () =>
    check(config.engine, request, served.onOpen),
  )
  return served.reply({ ...toVerdict(result), content: result.content })
}

/** A model call, which goes to the configuration's upstream, else to its engine's model. */
export async function generation(served: ServedRequest, service: Service): Promise<Response> {
  const { text, json } = await readBody(served)
  const { config, options } = prepare(served, service, parseRequest(requestSchema, json))
  const { engine, upstream } = config
  const { protocol, request } = served
  const { guardrails, ...body } = upstream ? parseExact(text, json) : readForModel(config, json)
  const call = new GuardedCall(engine, body.stream ? 'stream' : 'generate', served.context, {
    ...options,
    model: upstream && String(body.model ?? ''),
  })
  served.onOpen(call)

  const headers: Record<string, string> = {}
  const path = String(served.entry.route).replace('/v1', '')
  const model = (!upstream && engine.model) || undefined
  const send: Send = (sent, { signal }) => {
    const json = sent === body && guardrails === undefined ? text : stringifyExact(sent)
    return sendUpstream(
      upstream as never,
      { ...service, path, request, body: json, stream: body.stream, signal },
      headers,
    )
  }
  const guarded = await guardRequest(call, {
    protocol,
    body,
    model: model ?? { name: String(body.model), provider: protocol.provider },
    send: model
      ? sendToModel(
          model,
          call.span.roundTripId,
          engine.rails.output.enforces && !engine.streaming.streamFirst,
        )
      : send,
    showsVerdict: Boolean(model) || options.log,
  })
  if ('stream' in guarded)
    return sendEvents(served, guarded.stream, headers, engine.streaming.idleTimeoutMs)
  if (guarded.type) headers['content-type'] = guarded.type
  headers['x-guardrails-status'] = guarded.result.status
  return served.reply(guarded.text, guarded.status, headers)
}

function readForModel({ engine, name }: Config, json: Json): Json {
  const body = parseRequest(modelRequestSchema, json)
  if (!engine.model)
    throw new HttpError(
      404,
      'model_not_found',
      'These rails have no model and no upstream. Use /v1/checks.',
    )
  const feature = findUnsupported(body)
  if (feature) throw uncheckedFeature(feature)
  return { ...body, model: name }
}

function prepare(served: ServedRequest, service: Service, body: z.output<typeof requestSchema>) {
  const { headers, signal } = served.request
  const { guardrails } = body
  const config = service.configs.pick(guardrails?.config_id, body.model)
  served.entry.config = config.name
  served.context = adoptClaims(updateScope(served.context, { config: config.label }), headers, {
    threadId: guardrails?.thread_id,
    user: service.recordUser ? body.safety_identifier || body.user : undefined,
    trustBaggage: service.trustBaggage,
  })
  return { config, options: { signal, log: service.exposeLog && guardrails?.log === true } }
}
