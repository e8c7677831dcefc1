/** One request on the wire, and its answer. */
import { context } from '@opentelemetry/api'
import type { CheckResult } from '../engine/types.js'
import type { NamedModel } from '../telemetry/chat-span.js'
import type { Stop } from '../util/abort.js'
import type { Json } from '../util/json.js'
import { readSource } from '../util/read-source.js'
import { readEvents, type ServerEvent } from './events.js'
import type { Match } from './routes.js'

/** Sends the exchange's body. Unless that `isChanged`, the bytes which came can go on. */
export type Send = (isChanged: boolean, stop: Stop) => Promise<Answer>

/** What the provider answered. */
export type Answer = { readonly status: number } & (
  | { readonly text: string }
  | { readonly events: AsyncIterable<ServerEvent[]> }
)

export interface Exchange {
  readonly route: Match
  readonly url: URL
  /** railtrace's own copy, which rails edit. */
  readonly body: Json
  readonly streams: boolean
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
export function isEventStream(contentType: string | null | undefined, streams: boolean): boolean {
  const type = contentType ?? ''
  return /event-stream/i.test(type) || (streams && !/json/i.test(type))
}

/** A `fetch` response as an answer. `signal` closes a stream. */
export async function fromResponse(
  response: Response,
  streams: boolean,
  signal: AbortSignal | Stop,
): Promise<Answer> {
  const { status, headers, body } = response
  return body && status < 300 && isEventStream(headers.get('content-type'), streams)
    ? { status, events: readEvents(readSource(body, context.active(), signal)) }
    : { status, text: await response.text() }
}
