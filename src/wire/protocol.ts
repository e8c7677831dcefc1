/** What a provider's HTTP format has to say for `guardRequest` to guard it. A protocol edits the JSON that it is given. */
import type { ModelReply } from '../content/messages.js'
import type { Prompt } from '../content/prompt.js'
import type { Facts } from '../engine/facts.js'
import type { Part } from '../engine/parts.js'
import type { Json } from '../util/json.js'
import type { HostedCheck } from '../verdict/hosted.js'
import type { ServerEvent } from './events.js'
import type { Meter } from './limits.js'

/**
 * A part of a reply. Its `source` is called when the part is sent, and writes a rail's change back into the JSON
 * that it came from. `modified` says whether a rail has changed any of the reply so far.
 */
export type Piece = Part<(checked: Piece, modified: boolean) => void>

export interface Protocol {
  /** For `gen_ai.provider.name`. */
  readonly provider: string
  /** Where the provider takes an API key. */
  readonly keyHeader: string
  readonly routes: readonly Route[]
  /** The paths of other routes that give what a model wrote, in a shape of their own. */
  readonly fetchesText?: RegExp
  /** Whether a request with no route comes from one of its clients, which then gets errors in its shape. */
  isClient?(headers: Headers): boolean
  /** The query's parameter that resumes a stream. The provider must not get it, since a match could lie across that point. */
  readonly resumesBy?: string
  /** What its clients skip in a stream. Default: a comment. */
  readonly keepAlive?: string
  /** The model that a request is for, and whether it asks for a stream. */
  describe(url: URL, body: Json): Asked
  /** A feature of a request that would make the model write what no rail can see. */
  findUnchecked?(body: Json): string | undefined
  /** Makes one answer of a reply that the provider gives in several. `again` repeats the request with further fields. */
  joinAnswers?(first: Answer, again: (fields: object) => Promise<Answer>): Promise<Answer>
  readReply(body: Json): Piece[]
  readStream(request: Json, url: URL): StreamReader
  /** What a reply, or an event of it, says of itself. */
  describeReply(data: Json): Omit<ModelReply, 'message'>
  /** The names under which the provider holds this reply, or this event's part of it, for later requests. */
  listHeld?(data: Json, request: Json): unknown[]
  /**
   * The name of the provider's conversation that this reply was added to. Until then, that name stood for the turn
   * before.
   */
  findConversation?(data: Json, request: Json): unknown
  /** The IDs of the held replies that a request continues from, and the provider's conversation that it names. */
  findHistory?(request: Json): { previous: unknown[]; conversation?: unknown }
  /** Hears of a reply, or an event of it, that is no error. */
  noteAnswer?(data: Json, request: Json, facts: Facts): void
  /** The provider's own verdicts in a reply or an event. */
  readHostedChecks(data: Json): readonly HostedCheck[]
  /** The reply that stands for a block. `reply` is the provider's, if it was asked. */
  refuse(refusal: Refusal, request: Json, reply?: Json): Json
  /** An error as a body, and as the event that ends a stream. */
  toError(problem: Problem): { body: Json; event: ServerEvent }
}

export interface Asked {
  readonly model: string | undefined
  readonly streams: boolean
  /** Set if the stream is not in server-sent events. */
  readonly framing?: Framing | undefined
}

/** Translates another form of stream into server-sent events, and back. */
export interface Framing {
  readonly type: string
  toEvents(body: AsyncIterable<Uint8Array>, meter: Meter): AsyncIterable<string[]>
  /** Makes the function that gets the text of whole events, and `undefined` at their end. */
  fromEvents(): (events: string | undefined) => string
}

/** What the provider answered. Reading its `events` fails as soon as the request stops. */
export type Answer = { readonly status: number } & (
  | { readonly text: string }
  | { readonly events: AsyncIterable<string[]>; readonly framing?: Framing | undefined }
)

export interface Route {
  readonly method: RegExp
  /** For the end of the path, so that Azure's and gateways' paths match too. */
  readonly path: RegExp
  /** A `generation` has text both ways. A `prompt` only sends text, and a `reply` only fetches it. */
  readonly holds: 'generation' | 'prompt' | 'reply'
  /** Set if this route's reply cannot hold a refusal, so that a block is a 400. */
  readonly refusesWithError?: boolean
  /** For a `prompt` that the provider stores: reads the name that the provider gave it. */
  nameStored?(reply: Json): string | undefined
  /**
   * Adds the request's texts to `prompt`.
   * @throws TypeError for a request that rails cannot read.
   */
  readRequest?(body: Json, prompt: Prompt, around: Around): void
}

/** What a protocol may need to know in reading a request. */
export interface Around {
  readonly url: URL | undefined
  /** The engine's wording for a block. */
  readonly refusal: string
  readonly facts: Facts
}

/** One streamed reply. It reads each event as it arrives, and writes it when its pieces have passed. */
export interface StreamReader {
  read(event: ServerEvent): Piece[]
  /** The pieces that are whole only when the stream has ended. */
  end(): Piece[]
  /** Where an event has its text, if it is a delta that has no other. */
  findDelta(data: Json): Delta | undefined
  /** Whether the provider has said that the reply is over. */
  readonly isComplete: boolean
  /** Set if more may come even after a finish reason, so that the stream has to be read to its end. */
  readonly mayGoOn?: boolean
  /** Whether a client may stop reading at this event. */
  isLast(event: ServerEvent): boolean
  /** Whether the protocol has nothing after this event. */
  isEnd(this: void, event: ServerEvent): boolean
  /** Notes that an event is leaving. Returns `false` if it is to be left out. */
  write(event: ServerEvent, modified: boolean): boolean
  /** Whether its first events have to wait for content, since they give an ID that a refusal must not have. */
  readonly holdsStart?: boolean
  /** The events that end the stream, after those that have left. With `isAlone`, none has. */
  refuse(refusal: Refusal, isAlone?: boolean): ServerEvent[]
}

export interface Delta {
  readonly holder: Json
  readonly key: string
  /** Whether it is a piece of a tool call's arguments. */
  readonly isCall: boolean
}

export interface Refusal {
  readonly text: string
  /** For the reply's own ID, if the provider has given none. */
  readonly id: string
  /** The reply's `guardrails` field. */
  readonly guardrails: { readonly rail?: string | undefined }
  readonly facts: Facts
  /** The request's, which say what client has to understand the refusal. */
  readonly headers: Headers
}

export interface Problem {
  readonly status: number
  readonly code: string
  readonly message: string
  /** Further fields of the error. */
  readonly details?: object | undefined
}
