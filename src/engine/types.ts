import type { Hiding } from '../content/masking.js'
import type { ToMask } from '../content/masks.js'
import type {
  AssistantMessage,
  Message,
  MessageInput,
  ModelReply,
  ResultMessages,
  ToolCall,
} from '../content/messages.js'
import type { RailOutcome, RailType } from '../verdict/outcome.js'
import type { RailCallRecord, Usage } from '../verdict/record.js'

// biome-ignore lint/suspicious/noExplicitAny: its shape is between the caller and its rails
export type AnyContext = any

/** What a rail is given: one message, one tool call, or one window of a stream. */
export interface RailInput<Context = AnyContext> {
  readonly type: RailType
  /** The text to check. For a tool call, its arguments as JSON. */
  readonly text: string
  /** The whole conversation, with the rewrites made so far. */
  readonly messages: readonly Message[]
  /** On tool-call rails: the model has read more than `messages`, such as turns that the provider holds. */
  readonly hasHiddenHistory?: boolean | undefined
  /** On tool rails: the call to check, or the one that this result answers. */
  readonly toolCall?: ToolCall | undefined
  /** Aborts when the check times out, is cancelled or no longer matters. */
  readonly signal: AbortSignal
  /** What the caller passed as the request's `context`. It is never recorded. */
  readonly context?: Context
  readonly conversationId?: string | undefined
  readonly roundTripId: string
  readonly requestId: string
}

/** How the engine treats a rail. */
export interface RailPolicy {
  /** `history` makes an earlier message block a request too. `turn` checks no earlier message but a refused one. */
  scope?: 'turn' | 'history' | undefined
  /** A `monitor` runs beside the request, records its verdict and changes nothing. Default `enforce`. */
  mode?: 'enforce' | 'monitor' | undefined
  /** What happens when the rail breaks. Default `block`. */
  onError?: 'block' | 'allow' | undefined
  /** Default 30 000. */
  timeoutMs?: number | undefined
  /** The longest text that its verdict can depend on. With it, the rail gets a stream in windows, and not whole. */
  contextSize?: number | undefined
  /** Whose messages an input rail checks. `system` covers developer messages and instructions. Default `['user']`, and all for a data rail. */
  roles?: readonly ('user' | 'system' | 'assistant' | 'tool')[] | undefined
  /** Recorded as `rail.version`. A built-in rail derives one from its options. */
  version?: string | undefined
  /** Records the texts that this rail flags, or all that it checks, on its spans. */
  capture?: 'flagged' | 'all' | undefined
}

/** A check on what goes to a model or comes back from it. */
export interface Rail<Context = AnyContext> extends RailPolicy {
  name: string
  check(input: RailInput<Context>): RailOutcome | Promise<RailOutcome>
  /** Declares that it may return `transform()`. */
  rewrites?: boolean | undefined
  /** @internal Set by the built-in detectors, so that a copy of such a rail is still one. */
  detection?: Detection | undefined
  /** @internal Set by `judgeRail`: in a tool call it gets tokens, and not the values that they stand for. */
  getsTokens?: boolean | undefined
  /** @internal Set by `toolRail`: LangChain's middleware then puts the questions of one reply into one interrupt. */
  asks?: boolean | undefined
}

/** What a detector's rail says of itself. */
export interface Detection {
  /** Of the options that decide what it finds. A rail's `version` may be the user's own. */
  readonly digest: string
  /** The detector's original `check`. A copy of the rail may have replaced it. */
  readonly check: Rail['check']
  /** Whether it hides a value behind a token, and not behind a fixed mask. */
  readonly makesTokens: boolean
  /** Whether that value is put back into the reply. */
  readonly restores: boolean
  /** Whether it is a data rail: one that keeps values from crossing. */
  readonly guardsData: boolean
  /** Masks what the rail would find, and records nothing. A rail that may call a service has none. */
  readonly hide?: ((text: string) => Promise<string>) | undefined
  /** Where in a stream's window a match may have begun that has not ended. */
  readonly findOpen?: ((text: string) => number) | undefined
  /** The longest text that a finding can depend on, if that is known. Only then can it check a stream in windows. */
  readonly reach?: number | undefined
  /** All the labels that it gives, if they are known. */
  readonly labels?: readonly string[] | undefined
  /**
   * Whether it finds secrets. It then runs before any service, and under `output` it also checks the model's tool
   * calls.
   */
  readonly findsSecrets?: boolean | undefined
  /** Gives the function that replaces a finding. In a request, `hide` makes the tokens. Elsewhere there are none. */
  toMask(hide?: Hide): ToMask
}

/** Gives what stands for a value in the text that is being checked. */
export type Hide = (value: string, hiding: Hiding) => string

/** `by` is the ID of the person who answered. */
type Answer = boolean | { approved: boolean; by?: string | undefined }

/** What `onAsk` is given when a rail has returned `ask()`. */
export interface Question<Context = AnyContext>
  extends Pick<
    RailInput<Context>,
    'context' | 'signal' | 'conversationId' | 'roundTripId' | 'requestId'
  > {
  /** The call, with the arguments that the tool would get. */
  readonly toolCall: ToolCall
  readonly rail: string
  readonly reason: string
}

/** What a model is asked. */
export interface ModelRequest {
  readonly messages: readonly Message[]
  readonly params: Readonly<Record<string, unknown>>
  readonly signal: AbortSignal
}

/** A piece of a streamed reply. */
export interface ModelDelta {
  text?: string | null | undefined
  /** Pieces with the same `index` belong to one call; their `arguments` are joined. */
  toolCalls?:
    | readonly {
        index?: number | null | undefined
        id?: string | null | undefined
        function?:
          | { name?: string | null | undefined; arguments?: string | null | undefined }
          | undefined
      }[]
    | undefined
  /** Further fields of the message in this piece, such as `reasoning_content` or `refusal`. */
  fields?: object | undefined
  id?: string | undefined
  model?: string | undefined
  finishReason?: string | undefined
  usage?: Usage | undefined
}

/** A language model. `railtrace/openai` makes one from any OpenAI-compatible endpoint. */
export interface Model {
  name: string
  provider?: string | undefined
  generate(request: ModelRequest): Promise<ModelReply>
  /** Without it, `rails.stream` gets the reply whole from `generate`. */
  stream?(request: ModelRequest): AsyncIterable<string | ModelDelta>
}

/** How a streamed reply is cut into windows. Sizes are in characters. */
export interface StreamingOptions {
  /** New text per check. If it is set, every output rail gets windows. `Infinity` checks the whole reply once. */
  chunkSize?: number | undefined
  /** The longest match that is caught across windows. Default 50. */
  contextSize?: number | undefined
  /** Sends text before its check. Default false. */
  streamFirst?: boolean | undefined
  /** A started stream that nobody reads for this long is cancelled. Default 300 000. */
  idleTimeoutMs?: number | undefined
}

/** Where replicas keep what a request does not show. It gets only digests and encrypted values. */
export interface Store {
  get(key: string): PromiseLike<unknown>
  getMany?(keys: string[]): PromiseLike<unknown[]>
  set(key: string, value: string, ttlMs: number): PromiseLike<unknown>
}

/** The options of `createRails`. */
export interface RailsOptions<Context = AnyContext> {
  model?: Model | undefined
  input?: readonly Rail<Context>[] | undefined
  output?: readonly Rail<Context>[] | undefined
  toolCall?: readonly Rail<Context>[] | undefined
  toolResult?: readonly Rail<Context>[] | undefined
  /** Decides on a tool call that a rail asks about. Only `true`, or `{ approved: true }`, lets it run. With nobody to ask, the call is blocked. */
  onAsk?: ((question: Question<Context>) => Answer | PromiseLike<Answer>) | undefined
  /** A secret that all replicas share. A value then has the same token everywhere. Default: `RAILTRACE_MASK_KEY`. */
  maskKey?: string | undefined
  /** Lets replicas remember together. Any Keyv fits. */
  store?: Store | undefined
  /** Runs the rails that do not rewrite together. The first block aborts the others. */
  parallel?: boolean | undefined
  /** Starts the model beside the input rails that do not rewrite. It then sees unchecked text. */
  speculative?: boolean | undefined
  /** The `content` of a block. A string leaves the wording for a broken rail as it is. */
  refusal?: string | { blocked?: string | undefined; failed?: string | undefined } | undefined
  /** `drop` withholds a text that was refused when a client sends it again. `keep` sends it as it is. Default `drop`. */
  refusedTurns?: 'drop' | 'keep' | undefined
  streaming?: StreamingOptions | undefined
  /** Both default to 256. `stream` may have as many streams open as `concurrency`, beside the queue. */
  queue?: { concurrency?: number | undefined; maxWaiting?: number | undefined } | undefined
}

interface BaseRequest<Context> {
  messages: readonly MessageInput[]
  /** Reaches each rail as `context`, such as a tenant or the retrieved documents. */
  context?: Context | undefined
  signal?: AbortSignal | undefined
  /** Adds a generation log to the result. */
  log?: boolean | undefined
}

/** The argument of `rails.check`. */
export interface CheckRequest<Context = AnyContext> extends BaseRequest<Context> {
  /** Default: those for a reply at the end, else those for the messages since the last reply. */
  types?: readonly RailType[] | undefined
}

/** The options of `rails.checkTexts`. */
export interface CheckTextsOptions<Context = AnyContext>
  extends Pick<BaseRequest<Context>, 'context' | 'signal'> {
  /** Which rails run. Default `input`. */
  type?: RailType | undefined
}

/** The argument of `rails.generate`. */
export interface GenerateRequest<Context = AnyContext> extends BaseRequest<Context> {
  /** Goes to the model unchanged: `temperature`, `tools` and so on. */
  params?: Readonly<Record<string, unknown>> | undefined
}

/** The argument of `rails.stream`. */
export interface StreamRequest<Context = AnyContext> extends GenerateRequest<Context> {
  /** A reply that you are already streaming. Only the output side runs on it. */
  source?: AsyncIterable<string | ModelDelta> | undefined
}

/** What ran during one request. It holds checked text, blocked text included. */
export interface GenerationLog {
  /** Every run of a rail, in the order in which they finished. */
  rails: RailCallRecord[]
  /** The main model call, and each rail that called a model. */
  modelCalls: RailCallRecord[]
  /** Durations are in seconds. */
  totals: {
    duration: number
    railDuration: number
    modelCalls: number
    inputTokens: number
    outputTokens: number
    totalTokens: number
  }
}

/** The verdict on a request. A block is a result, not an error. */
export type CheckResult = ResultFields &
  ({ status: 'passed' | 'modified' } | { status: 'blocked'; rail: string; reason: string })

/** One rail's verdict on a request. */
export interface CheckSummary {
  rail: string
  type: RailType
  mode: 'enforce' | 'monitor'
  verdict: 'allow' | 'transform' | 'ask' | 'block' | 'error'
  /** The reason that the rail gave, if it did. */
  reason?: string
}

interface ResultFields {
  /** The checked text after any rewrite, or the refusal. */
  content: string
  /** The request's messages after any rewrite, as the model got them. */
  messages: ResultMessages
  /** The rail that blocked. */
  rail?: string
  /** Why it blocked, in words that are safe to send to a caller. */
  reason?: string
  /** Whether it blocked because it broke. */
  failed: boolean
  /** Each rail's gravest verdict on this turn. It holds no checked text. */
  checks: CheckSummary[]
  conversationId?: string
  roundTripId: string
  requestId: string
  log?: GenerationLog
}

/** The verdict on a model call, and the reply. `messages` does not include `message`. */
export type GenerateResult = CheckResult & {
  /** The checked reply, or the refusal. */
  message: AssistantMessage
  usage?: Usage
  /** The model's, or `content_filter` on a block. */
  finishReason?: string
}

/** What `rails.stream` yields. `done` comes last, once. */
export type StreamEvent =
  | { type: 'text'; text: string; refusal?: true }
  | { type: 'tool_calls'; toolCalls: readonly ToolCall[] }
  | { type: 'done'; result: GenerateResult }

/** A guarded reply, for `for await`. It starts at the first read, and can be read once. */
export interface RailsStream extends AsyncIterableIterator<StreamEvent, undefined> {
  /** Cancels the model or source, frees the slot and ends the spans. `break` calls it. */
  return(): Promise<IteratorResult<StreamEvent, undefined>>
}

/** An engine, as `createRails` makes it. */
export interface Rails<Context = AnyContext> {
  /** Runs tool-result rails, input rails, the model, tool-call rails and output rails. */
  generate(request: GenerateRequest<Context>): Promise<GenerateResult>
  /** Runs rails on messages, and calls no model. */
  check(request: CheckRequest<Context>): Promise<CheckResult>
  /** Runs rails on each text, such as a retrieved document, and gives a result for each. */
  checkTexts(texts: readonly string[], options?: CheckTextsOptions<Context>): Promise<CheckResult[]>
  /** As `generate`, with the reply checked and handed on in windows. */
  stream(request: StreamRequest<Context>): RailsStream
  /** Refuses new work, and resolves when all that was accepted has finished, monitors too. */
  close(): Promise<void>
}
