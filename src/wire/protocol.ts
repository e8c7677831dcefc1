/** What a provider's HTTP format has to say for `guardRequest` to guard it. A protocol edits the JSON that it is given. */
import type { Message } from '../content/messages.js'
import type { ModelReply } from '../content/model-reply.js'
import type { Part } from '../engine/guarded-call.js'
import type { Json } from '../util/json.js'
import type { HostedCheck } from '../verdict/hosted.js'
import type { ServerEvent } from './events.js'

/**
 * A part of a reply. Its `source` is called as it leaves, and writes a change back where the part
 * came from. `modified` says whether a rail has changed any of the reply so far.
 */
export type Piece = Part<(checked: Piece, modified: boolean) => void>

export interface Protocol {
  /** For `gen_ai.provider.name`. */
  readonly provider: string
  /**
   * `refusal` is the engine's wording for a block.
   * @throws TypeError for a request that rails cannot read.
   */
  readRequest(body: Json, refusal: string): Prompt
  readReply(body: Json): Piece[]
  readStream(request: Json): StreamReader
  /** What a reply, or an event of it, says of itself. */
  readFacts(data: Json): Omit<ModelReply, 'message'>
  /** The provider's own verdicts in a reply or an event. */
  readHostedChecks(data: Json): readonly HostedCheck[]
  /** The reply that stands for a block. `reply` is the provider's, if it was asked. */
  refuse(refusal: Refusal, request: Json, reply?: Json): Json
  /** An error as a body, and as the event that ends a stream. */
  toError(problem: Problem): { body: Json; event: ServerEvent }
}

/** A request, as the engine reads it. */
export interface Prompt {
  readonly messages: readonly Message[]
  /** What the model gets beside the messages. */
  readonly texts: readonly string[]
  /** A feature that would make the model write what no rail can see. */
  readonly unchecked?: string | undefined
  /** Whether the provider holds earlier turns that the request does not repeat. */
  readonly hasHiddenHistory?: boolean
  /** Whether the request has to be written even if no rail changes it. */
  readonly needsWriting?: boolean
  /** The request with these in their places. A message that is `undefined` is left out. */
  write(messages: readonly (Message | undefined)[], texts: readonly string[]): Json
}

/** One streamed reply. It reads each event as it arrives, and writes it when its pieces have passed. */
export interface StreamReader {
  read(event: ServerEvent): Piece[]
  /** The pieces that are whole only when the stream has ended. */
  end(): Piece[]
  /** Whether the provider has said that the reply is over. */
  readonly isComplete: boolean
  /** Whether a client may stop reading at this event. */
  isLast(event: ServerEvent): boolean
  /** Notes that an event is leaving. Returns `false` if it is to be left out. */
  write(event: ServerEvent, modified: boolean): boolean
  /** The events that end the stream, after those that have left. */
  refuse(refusal: Refusal): ServerEvent[]
}

export interface Refusal {
  readonly text: string
  /** For the reply's own ID, if the provider has given none. */
  readonly id: string
  /** The reply's `guardrails` field. */
  readonly guardrails: object
}

export interface Problem {
  readonly status: number
  readonly code: string
  readonly message: string
  /** Further fields of the error. */
  readonly details?: object | undefined
}
