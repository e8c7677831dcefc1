/** One request on the wire, and its answer. */
import { context } from '@opentelemetry/api'
import type { GuardedCall } from '../engine/guarded-call.js'
import type { CheckResult } from '../engine/types.js'
import type { NamedModel } from '../telemetry/chat-span.js'
import type { Json } from '../util/json.js'
import { readSource } from '../util/read-source.js'
import { readEvents } from './events.js'
import type { Budget, Meter } from './limits.js'
import type { Answer, Asked, Framing } from './protocol.js'
import type { Match } from './routes.js'

/** Sends the exchange's body. Unless that `isChanged`, the bytes which came can go on. */
export type Send = (isChanged: boolean, call: GuardedCall, meter: Meter) => Promise<Answer>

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
  /** The provider's name, if that is not the protocol's own. */
  readonly cloud?: string | undefined
  readonly send: Send
  /** Sends a request whose reply has no text for rails. That reply goes to the client as it comes. */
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
  | { readonly stream: AsyncIterator<string, undefined>; readonly framing: Framing | undefined }
)

/** Keeps the request's tokens under the names that a reply, or an event of one, gives its turn. */
export function keepTurn(
  { turns }: GuardedCall,
  { route: { protocol }, body }: Exchange,
  data: Json = {},
): void {
  if (protocol.listHeld)
    turns?.keep(protocol.listHeld(data, body), protocol.findConversation?.(data, body))
}

/** A `fetch` response as an answer. `signal` closes a stream. */
export async function fromResponse(
  response: Response,
  asked: Asked,
  signal: AbortSignal,
  meter: Meter,
): Promise<Answer> {
  const { status, headers, body } = response
  if (!body) return { status, text: '' }
  const bytes = readSource(body, context.active(), signal)
  return toAnswer(status, headers.get('content-type'), asked, bytes, meter)
}

/** A client reads a 2xx answer as a stream if it asked for one. So does this, unless `type` clearly says otherwise. */
export async function toAnswer(
  status: number,
  type: string | null | undefined,
  { streams, framing }: Asked,
  body: AsyncIterable<Uint8Array>,
  meter: Meter,
): Promise<Answer> {
  const hasEvents = /event-stream/i.test(type ?? '')
  if (status < 300 && framing && !hasEvents)
    return { status, framing, events: framing.toEvents(body, meter) }
  if (status < 300 && (hasEvents || (streams && !/json/i.test(type ?? ''))))
    return { status, events: readEvents(body, meter) }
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
