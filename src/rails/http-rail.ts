import { context, createContextKey } from '@opentelemetry/api'
import { z } from 'zod'
import { CONVERSATION_ID_KEY, ROUND_TRIP_ID_KEY } from '../context/baggage-keys.js'
import { getScope } from '../context/scope.js'
import { toTraceparent } from '../context/traceparent.js'
import { withoutEchoes } from '../detectors/echoes.js'
import { policyShape } from '../engine/options.js'
import type { Rail, RailInput, RailPolicy } from '../engine/types.js'
import { findSummary } from '../telemetry/summary.js'
import { aFunction, aKeyword, aName, headersSchema, validate } from '../util/validate.js'
import { Fault } from '../verdict/fault.js'
import { allow, ask, block, CAPTURED, type RailOutcome, transform } from '../verdict/outcome.js'
import { deriveVersion, toVersion } from './version.js'

const MAX_ANSWER_BYTES = 1024 * 1024

/** Stops HTTP instrumentation from adding a second `traceparent`, and the rest of the baggage. */
const SUPPRESS_TRACING = createContextKey('OpenTelemetry SDK Context Key SUPPRESS_TRACING')

/** The options of `httpRail`, for a service whose JSON answer is an `A`. */
export interface HttpRailOptions<A = unknown> extends RailPolicy {
  name: string
  url: string | URL
  headers?: Readonly<Record<string, string>> | undefined
  /** What to post as JSON. Default: the input's `type`, `text` and `toolCall`, the three IDs, `userId` and `model`. */
  body?: ((input: RailInput) => unknown) | undefined
  /** Reads the answer. Default: `{ decision, reason?, text? }`, with other fields as evidence. */
  outcome?: ((answer: A) => RailOutcome) | undefined
  /** Declares that the service may answer with `transform`. */
  rewrites?: boolean | undefined
}

const optionsSchema = z.strictObject({
  name: aName,
  url: z.preprocess(
    String,
    z
      .url({ protocol: /^https?$/, error: 'expected an http or https URL', abort: true })
      .refine((url) => !new URL(url).username, 'expected credentials in headers, not in the URL'),
  ),
  headers: headersSchema.optional(),
  body: aFunction<(input: RailInput) => unknown>().optional(),
  outcome: aFunction<(answer: unknown) => RailOutcome>().optional(),
  rewrites: z.boolean().optional(),
  ...policyShape,
})

const answerSchema = z
  .looseObject({
    decision: aKeyword(['allow', 'block', 'transform', 'ask']),
    reason: z.string().nullish(),
    text: z.string().nullish(),
    metadata: z.record(z.string(), z.unknown()).nullish(),
  })
  .refine(({ decision, text }) => decision !== 'transform' || typeof text === 'string')

/**
 * A rail that posts each check to a service, with `traceparent` and the two IDs as baggage.
 * Anything but a readable 2xx answer is an error.
 *
 * @example
 * httpRail({ name: 'safety', url: 'http://localhost:9000/check' })
 */
export function httpRail<A = unknown>(options: HttpRailOptions<A>): Rail {
  const {
    url,
    headers,
    body = defaultBody,
    outcome,
    ...rail
  } = validate(optionsSchema, options, 'httpRail')
  return {
    ...rail,
    version: toVersion(rail, deriveVersion([url.replace(/[?#].*/, ''), body, outcome])),
    async check(input) {
      // Services refuse a blank text. With a `body` of its own, the rail may send images.
      if (body === defaultBody && !input.text.trim()) return allow()
      const answer = await post(url, {
        headers: headersFor(input, headers),
        body: JSON.stringify(await body(input)),
        signal: input.signal,
      })
      return outcome ? outcome(answer) : defaultOutcome(answer, input.text)
    },
  }
}

function defaultBody({ type, text, toolCall, conversationId, roundTripId, requestId }: RailInput) {
  const [{ userId }, model] = [
    getScope(context.active()),
    findSummary(context.active(), true)?.request?.model,
  ]
  return { type, text, toolCall, conversationId, roundTripId, requestId, userId, model }
}

/** Written here and not by the global propagator, which may be absent or may send more. */
function headersFor({ conversationId, roundTripId }: RailInput, own?: Record<string, string>) {
  const headers = new Headers(own)
  if (!headers.has('content-type')) headers.set('content-type', 'application/json')
  const ids = { [CONVERSATION_ID_KEY]: conversationId, [ROUND_TRIP_ID_KEY]: roundTripId }
  const entries = Object.entries(ids).flatMap(([key, id]) =>
    id ? `${key}=${encodeURIComponent(id)}` : [],
  )
  headers.set('baggage', entries.join(','))
  const traceparent = toTraceparent(context.active())
  if (traceparent) headers.set('traceparent', traceparent)
  return headers
}

async function post(url: string, init: RequestInit): Promise<unknown> {
  const untraced = context.active().setValue(SUPPRESS_TRACING, true)
  const response = await context
    .with(untraced, () => fetch(url, { ...init, method: 'POST', redirect: 'manual' }))
    .catch((cause) => fail('could not be reached', cause))
  if (!response.ok) {
    await response.body?.cancel()
    fail(`answered ${response.status}`)
  }
  let bytes = 0
  const capped = new TransformStream<Uint8Array>({
    transform(chunk, controller) {
      bytes += chunk.length
      if (bytes > MAX_ANSWER_BYTES) controller.terminate()
      else controller.enqueue(chunk)
    },
  })
  const answer = await new Response(response.body?.pipeThrough(capped)).json().catch(() => {})
  if (bytes > MAX_ANSWER_BYTES) fail('answered with more than 1 MiB')
  return answer === undefined ? fail('did not answer with JSON') : answer
}

function defaultOutcome(answer: unknown, checked: string): RailOutcome {
  const parsed = answerSchema.safeParse(answer)
  if (!parsed.success)
    fail('did not answer with a decision of allow, block, or transform with text')
  const { decision, text, reason, metadata, ...rest } = parsed.data
  const said = { reason: reason ?? undefined, metadata: { ...rest, ...metadata } }
  const details = {
    reason: withoutEchoes(reason ?? undefined, checked),
    metadata: withoutEchoes(said.metadata, checked),
  }
  const outcome =
    decision === 'transform'
      ? transform(text as string, details)
      : { allow, block, ask }[decision](details)
  // Kept apart from the outcome, so that content capture changes only what the span holds.
  return { ...outcome, [CAPTURED]: said } as RailOutcome
}

function fail(problem: string, cause?: unknown): never {
  throw new Fault('RailServiceError', `the service ${problem}`, { cause })
}
