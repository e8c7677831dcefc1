/** One request on the wire, and its answer. */
import type { CheckResult } from '../engine/types.js'
import type { NamedModel } from '../telemetry/chat-span.js'
import type { Stop } from '../util/abort.js'
import type { Json } from '../util/json.js'
import type { ServerEvent } from './events.js'
import type { Protocol } from './protocol.js'

/** `body` is the exchange's own object if no rail changed it, so that the bytes which came can go on. */
export type Send = (body: Json, stop: Stop) => Promise<Answer>

/** What the provider answered. */
export type Answer = {
  readonly status: number
  /** The provider's ID for the reply, and its name for the model, if the body has others. */
  readonly facts?: { readonly id?: string | undefined; readonly model?: string | undefined }
} & ({ readonly text: string } | { readonly events: AsyncIterable<ServerEvent[]> })

export interface Exchange {
  readonly protocol: Protocol
  readonly body: Json
  readonly model: NamedModel
  readonly send: Send
  /** Lets through what rails cannot see, and checks the rest. */
  readonly passesUnchecked?: boolean
  /** Answers a block with a 403, not with the refusal. */
  readonly blocksWithError?: boolean
  /** Gives every reply the `guardrails` field that a refusal has. */
  readonly showsVerdict?: boolean
}

/** What goes to the client. A stream ends its request itself, also when it is left early. */
export type Guarded = { readonly status: number } & (
  | {
      readonly text: string
      readonly result: CheckResult
      /** The media type, if the body is railtrace's own. */
      readonly type?: string
    }
  | { readonly stream: AsyncIterator<string, undefined> }
)

/** Whether a 2xx answer is a stream. Clients go by what they asked for, so only a clear type overrules that. */
export function isEventStream(contentType: string | null | undefined, request: Json): boolean {
  const type = contentType ?? ''
  return /event-stream/i.test(type) || (Boolean(request.stream) && !/json/i.test(type))
}
