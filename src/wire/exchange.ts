/** One request on the wire, and its answer. */
import { context } from '@opentelemetry/api'
import type { GuardedCall } from '../engine/guarded-call.js'
import type { CheckResult } from '../engine/types.js'
import type { NamedModel } from '../telemetry/chat-span.js'
import type { Json } from '../util/json.js'
import { readSource } from '../util/read-source.js'
import { readEvents } from './events.js'
import type { Budget, Meter } from './limits.js'
import type { Match } from './routes.js'

/** Sends the exchange's body. Unless that `isChanged`, the bytes which came can go on. */
export type Send = (isChanged: boolean, call: GuardedCall, meter: Meter) => Promise<Answer>

/** What the provider answered. Reading its `events` fails as soon as the request stops. */
export type Answer = { readonly status: number } & (
  | { readonly text: string }
  | { readonly events: AsyncIterable<string[]> }
)

export interface Exchange {
  readonly route: Match
  readonly url: URL
  readonly headers: Headers
  /** railtrace's own copy, which rails edit. */
  readonly body: Json
  /** Default: the one that the request names, at the protocol's provider. */
  readonly model?: NamedModel | undefined
  /** Set if another instrumentation counts this call's tokens. */
  readonly isCounted?: boolean
  readonly send: Send
  /** The same for a request whose reply has no text for rails, and goes to the client as it comes. */
  pass(isChanged: boolean): Promise<Response>
  readonly budget?: Budget
  /** Lets through what rails cannot see, and checks the rest. */
  readonly passesUnchecked?: boolean
  /** Answers a block with a 403, not with the refusal. */
  readonly blocksWithError?: boolean
  /** Gives every reply the `guardrails` field that a refusal has. */
  readonly showsVerdict?: boolean
}

/** What goes to the client. A stream ends its request itself, also when it is left early. */
export type Guarded = { readonly call: GuardedCall } & (
  | { readonly passed: Response; readonly result: CheckResult }
  | {
      readonly status: number
      readonly text: string
      readonly result: CheckResult
      /** The media type, if the body is railtrace's own. */
      readonly type?: string
    }
  | { readonly stream: AsyncIterator<string, undefined> }
)

/** Keeps the request's tokens under the names that a reply, or an event of one, gives its turn. */
export function keepTurn(
  { values }: GuardedCall,
  { route: { protocol }, body }: Exchange,
  data: Json = {},
): void {
  if (protocol.listHeld)
    values?.turns.keep(protocol.listHeld(data, body), protocol.findConversation?.(data, body))
}

/** Whether a 2xx answer is a stream. Clients go by what they asked for, so only a clear type overrules that. */
export function isEventStream(contentType: string | null | undefined, streams: boolean): boolean {
  const type = contentType ?? ''
  return /event-stream/i.test(type) || (streams && !/json/i.test(type))
}

/** A `fetch` response as an answer. `signal` closes a stream. */
export async function fromResponse(
  response: Response,
  streams: boolean,
  signal: AbortSignal,
  meter: Meter,
): Promise<Answer> {
  const { status, headers, body } = response
  if (!body) return { status, text: '' }
  const bytes = readSource(body, context.active(), signal)
  return toAnswer(
    status,
    status < 300 && isEventStream(headers.get('content-type'), streams),
    bytes,
    meter,
  )
}

export async function toAnswer(
  status: number,
  isStream: boolean,
  body: AsyncIterable<Uint8Array>,
  meter: Meter,
): Promise<Answer> {
  if (isStream) return { status, events: readEvents(body, meter) }
  const chunks: Uint8Array[] = []
  for await (const chunk of body) {
    meter.hold(chunk.length)
    chunks.push(chunk)
  }
  const text = utf8.decode(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks))
  meter.hold(meter.weighValues(text))
  return { status, text }
}

const utf8 = new TextDecoder()
