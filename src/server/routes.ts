/** The routes that run or list rails. */
import { context } from '@opentelemetry/api'
import type { Context as HonoContext } from 'hono'
import { getScope } from '../context/scope.js'
import { HOOKS } from '../engine/guarded-call.js'
import { readBody } from './body.js'
import type { Configs } from './configs.js'
import { HttpError } from './errors.js'
import { sendEvents } from './event-stream.js'
import { chunker, completion, replyHead, toVerdict } from './replies.js'
import { enterRoundTrip } from './request-context.js'
import { assertCheckable, type ChecksBody, checksSchema, completionsSchema } from './requests.js'
import type { ServedRequest } from './served-request.js'

export interface Service {
  readonly configs: Configs
  readonly trustBaggage: boolean
  readonly exposeLog: boolean
  readonly recordUser: boolean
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
  const body = await readBody(served, checksSchema)
  const { config, common } = prepare(served, service, body)
  const request = { ...common, types: body.guardrails?.rail_types ?? undefined }
  const result = await context.with(served.context, () => config.rails.check(request))
  return served.reply({ ...toVerdict(result), content: result.content })
}

export async function completions(
  served: ServedRequest,
  service: Service,
  c: HonoContext,
): Promise<Response> {
  const body = await readBody(served, completionsSchema)
  const { config, common } = prepare(served, service, body)
  const { name = '', rails, engine } = config
  if (!engine.model)
    throw new HttpError(404, 'model_not_found', 'These rails have no model. Use /v1/checks.')
  assertCheckable(body)
  const { messages: _, guardrails: __, model: ___, stream, ...params } = body
  const request = { ...common, params }
  const head = replyHead(getScope(served.context).roundTripId as string, name)
  if (!stream) {
    const result = await context.with(served.context, () => rails.generate(request))
    return served.reply(completion(head, result))
  }
  const answered = new Promise<undefined>((resolve) => {
    Object.assign(request[HOOKS], { onModelAnswer: resolve })
  })
  return sendEvents(c, served, {
    events: context.with(served.context, () => rails.stream(request)),
    toChunks: chunker(head, body.stream_options?.include_usage === true),
    answered,
    idleTimeoutMs: engine.streaming.idleTimeoutMs,
  })
}

function prepare(served: ServedRequest, service: Service, body: ChecksBody) {
  const { headers, signal } = served.request
  const { guardrails, messages } = body
  const config = service.configs.pick(guardrails?.config_id ?? body.model)
  served.entry.config = config.name
  served.context = enterRoundTrip(served.context, headers, {
    threadId: guardrails?.thread_id,
    user: service.recordUser ? body.safety_identifier || body.user : undefined,
    trustBaggage: service.trustBaggage,
  })
  const log = service.exposeLog && guardrails?.log === true
  return { config, common: { messages, signal, log, [HOOKS]: { onOpen: served.onOpen } } }
}
