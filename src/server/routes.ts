/** The two routes that run rails. */
import { context } from '@opentelemetry/api'
import type { Context as HonoContext } from 'hono'
import { streamSSE } from 'hono/streaming'
import { scopeOf } from '../context/scope.js'
import { nothingToCheck } from '../engine/methods/check.js'
import { OPENED } from '../engine/exchange.js'
import type { Rails, RailsStream } from '../engine/types.js'
import type { RailIds } from '../telemetry/span.js'
import { readBody } from './body.js'
import { HttpError, toHttpError } from './errors.js'
import { chunker, completion, replyHead, verdictOf } from './replies.js'
import { requestContext } from './request-context.js'
import {
  assertCheckable,
  type CompletionsBody,
  checksSchema,
  completionsSchema,
} from './requests.js'

export interface Service {
  readonly rails: Rails
  readonly modelName: string | undefined
  readonly trustBaggage: boolean
  readonly exposeLog: boolean
}

export async function checks(c: HonoContext, service: Service): Promise<Response> {
  const { messages, guardrails } = await readBody(c.req.raw, checksSchema)
  const types = guardrails?.rail_types ?? undefined
  const problem = nothingToCheck(messages, types)
  if (problem) throw new HttpError(422, 'invalid_request', problem)
  const { ctx, common } = prepare(c, service, guardrails)
  const result = await context.with(ctx, () => service.rails.check({ ...common, messages, types }))
  return c.json({ ...verdictOf(result), content: result.content })
}

export async function completions(c: HonoContext, service: Service): Promise<Response> {
  const { rails, modelName } = service
  if (modelName === undefined) {
    throw new HttpError(404, 'model_not_found', 'These rails have no model. Use /v1/checks.')
  }
  const body = await readBody(c.req.raw, completionsSchema)
  assertCheckable(body)
  const { messages, guardrails, stream, model: _, ...params } = body
  const { ctx, common, roundTripId } = prepare(c, service, guardrails)
  const request = { ...common, messages, params }
  const head = replyHead(roundTripId, modelName)
  if (!stream)
    return c.json(completion(head, await context.with(ctx, () => rails.generate(request))))
  const events = context.with(ctx, () => rails.stream(request))
  return sendEvents(c, events, chunker(head, body.stream_options?.include_usage === true))
}

function prepare(c: HonoContext, service: Service, guardrails: CompletionsBody['guardrails']) {
  const { headers, signal } = c.req.raw
  const ctx = requestContext(headers, guardrails?.thread_id, service.trustBaggage)
  const common = {
    signal,
    log: service.exposeLog && guardrails?.log === true,
    [OPENED](ids: RailIds) {
      c.header('x-request-id', headerValue(ids.requestId))
      c.header('x-roundtrip-id', headerValue(ids.roundTripId))
    },
  }
  return { ctx, common, roundTripId: scopeOf(ctx).roundTripId as string }
}

function headerValue(id: string): string {
  return id.replace(/[^ -$&-~]+/g, encodeURIComponent)
}

async function sendEvents(
  c: HonoContext,
  events: RailsStream,
  chunksOf: ReturnType<typeof chunker>,
) {
  // Read before the status is sent, so that a busy server or a refusing provider keeps its own.
  let step = await events.next()
  return streamSSE(c, async (sse) => {
    const send = (data: object) => sse.writeSSE({ data: JSON.stringify(data) })
    sse.onAbort(() => void events.return())
    try {
      for (; !step.done; step = await events.next()) {
        for (const chunk of chunksOf(step.value)) await send(chunk)
      }
      await sse.writeSSE({ data: '[DONE]' })
    } catch (error) {
      await send(toHttpError(error).body)
    }
  })
}
