/** LiteLLM's guardrail webhook. Its calls for one model call share only their IDs, and any replica may get any of them. */
import { z } from 'zod'
import { findHeadEnd } from '../../content/cuts.js'
import type { Engine } from '../../engine/engine.js'
import { GuardedCall } from '../../engine/guarded-call.js'
import { joinTrace } from '../../telemetry/incoming.js'
import { digest } from '../../util/digest.js'
import { isUnreadable } from '../../verdict/fault.js'
import { checkReplyTexts, checkRequestTexts } from '../../wire/litellm.js'
import { readBody } from '../body.js'
import type { Grant } from '../keys.js'
import { boundedList, parseRequest } from '../requests.js'
import { prepare, type RouteHandler } from './route.js'

const fields = z.record(z.string(), z.unknown()).nullish()
const webhookSchema = z.object({
  input_type: z.enum(['request', 'response']),
  texts: boundedList.pipe(z.array(z.string()).nullish()),
  structured_messages: boundedList,
  tool_calls: boundedList.pipe(z.array(z.looseObject({})).nullish()),
  model: z.string().nullish(),
  litellm_call_id: z.unknown().optional(),
  litellm_version: z.unknown().optional(),
  litellm_trace_id: z.unknown().optional(),
  request_data: fields,
  request_headers: fields,
  additional_provider_specific_params: fields,
})

/** The cache key that notes which configuration checked this call's prompt. */
const toCallKey = (callId: unknown, label: unknown) => `litellm ${digest(`${label} ${callId}`)}`

export const litellm: RouteHandler = async (served, service) => {
  const { json } = await readBody(served)
  const body = parseRequest(webhookSchema, json)
  const { model, request_data: caller, input_type, litellm_call_id: callId } = body
  served.context = joinTrace(served.context, body.request_headers ?? {})
  const { config, options } = await prepare(
    served,
    service,
    {
      model: service.grant.only ? undefined : findLabel(service.grant, model, callId),
      user: caller?.user_api_key_end_user_id || caller?.user_api_key_user_id,
      roundTripId: callId,
      guardrails: {
        config_id: body.additional_provider_specific_params?.config_id,
        thread_id: body.litellm_trace_id,
      },
    },
    json,
  )
  if (callId && config.label) config.engine.cache.set(toCallKey(callId, config.label), true)
  const call = new GuardedCall(config.engine, 'check', served.context, {
    ...options,
    blocksMasks: input_type === 'response' && mayDropMasks(body, served.request.headers),
    model: model ?? undefined,
  })

  const given = body.texts ?? []
  try {
    const texts = await call.run(() =>
      input_type === 'request'
        ? checkRequestTexts(call, given, body.structured_messages, callId)
        : checkReplyTexts(call, given, body.tool_calls ?? [], callId),
    )
    const { status, content, reason } = await call.end()
    if (status === 'blocked')
      return served.reply({ action: 'BLOCKED', blocked_reason: `${content} (${reason})` })
    const isSame = texts.every((text, at) => text === given[at])
    return served.reply({
      ...(isSame ? { action: 'NONE' } : { action: 'GUARDRAIL_INTERVENED', texts }),
      stream_holdback_chars:
        input_type === 'response' ? toHoldBack(config.engine, texts) : undefined,
    })
  } catch (error) {
    // LiteLLM can be set to let a request through on any status but 200.
    if (!isUnreadable(error)) throw error
    return served.reply({ action: 'BLOCKED', blocked_reason: served.noteError(error).message })
  }
}

/** After the call, `model` is the provider's name for it, which has a date or is another name altogether. */
function findLabel({ configs }: Grant, model: string | null | undefined, callId: unknown) {
  const names = [
    callId &&
      configs.find(({ engine, label }) => engine.cache.get(toCallKey(callId, label)))?.label,
    model,
    model?.replace(/[-@](?:\d{4}-\d\d-\d\d|\d{8}|\d{4})$/, ''),
  ]
  return names.find((name) => name && configs.some(({ label }) => label === name)) ?? model
}

/** LiteLLM sends a stream on without its masks, and does not say whether a reply is one. */
function mayDropMasks(body: z.output<typeof webhookSchema>, headers: Headers): boolean {
  const isLiteLlm = body.litellm_version || headers.get('user-agent')?.startsWith('litellm')
  return Boolean(isLiteLlm) && body.additional_provider_specific_params?.applies_masks !== true
}

/**
 * How many characters LiteLLM should hold back of each text, in case it is a stream whose end may yet become a
 * match. Python counts code points.
 */
function toHoldBack({ rails, plan }: Engine, texts: readonly string[]): number[] | undefined {
  if (!rails.output.enforces) return undefined
  return texts.map(
    (text) =>
      [
        ...text.slice(
          plan.chunkSize === Number.POSITIVE_INFINITY ? 0 : findHeadEnd(text, plan, null),
        ),
      ].length,
  )
}
