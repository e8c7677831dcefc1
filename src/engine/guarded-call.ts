/** The one interface that adapters use. An adapter translates its framework's shapes, and drives this. */
import { type Context, context } from '@opentelemetry/api'
import type { Message } from '../content/messages.js'
import type { Prompt } from '../content/prompt.js'
import { joinOrOpenRoundTrip } from '../context/round-trip.js'
import { enterModel, getScope } from '../context/scope.js'
import { enterModelCall } from '../telemetry/model-call.js'
import { noteModelAnswered } from '../telemetry/summary.js'
import { type Operation, SummarySpan, type WorkEnding } from '../telemetry/summary-span.js'
import { onAbort, race } from '../util/abort.js'
import { forEachAtOnce } from '../util/at-once.js'
import { Pending } from '../util/pending.js'
import { readSource } from '../util/read-source.js'
import { tieToRequest } from '../util/stream-lifetime.js'
import type { RailCallRecord } from '../verdict/record.js'
import { type CheckedReply, checkReply, type ReplyScope } from './checks/check-reply.js'
import { checkRequest, type InputOptions, type RequestScope } from './checks/check-request.js'
import { changesReply } from './checks/plain-masks.js'
import { type OpenQuestion, putQuestion, Questions } from './checks/questions.js'
import { Recall } from './checks/recall.js'
import type { RailsResult } from './checks/run-rail.js'
import type { Refused } from './checks/scope.js'
import { type Engine, listRestoring } from './engine.js'
import { RailsBusyError, RailsClosedError } from './errors.js'
import { buildLog } from './log.js'
import { Held } from './memory.js'
import type { ModelCaller } from './model/call.js'
import { startMonitor } from './monitors.js'
import { joinText, type Part } from './parts.js'
import { restoreReply, restoreStream } from './restore-reply.js'
import { Restorer } from './restorer.js'
import { buildResult, type Decision } from './result.js'
import { SlotHolder } from './slot-holder.js'
import { guardStream } from './streaming/guard-stream.js'
import type { CheckResult, RailInput } from './types.js'

export interface CallOptions {
  readonly signal?: AbortSignal | undefined
  readonly log?: boolean | undefined
  /** The name of the model that the request is for. */
  readonly model?: string | undefined
  readonly context?: RailInput['context']
  /** Set by a guard that may stand inside another one, or inside an observer, around the same model call. */
  readonly isInner?: boolean | undefined
  /** Set by a method of the engine, which holds a slot from its start to its end. Others hold one only while rails run. */
  readonly keepsSlot?: boolean | undefined
  /** The caller's key for its provider. What is remembered for one caller is never used for another. */
  readonly caller?: string | undefined
  /** Set by an adapter whose framework puts a rail's question to a person. It finds them in `questions`. */
  readonly defersQuestions?: boolean | undefined
  /** Set if the caller may drop a rewrite of the reply, so that only a block protects it. */
  readonly blocksMasks?: boolean | undefined
  /** Gets the verdict once, also if the call fails after its input has been checked. */
  readonly onResult?: ((result: CheckResult) => void) | undefined
}

const AT_ONCE = 8

/** One request's life in the engine: its round trip, its span and its slot. Each step returns its verdict. */
export class GuardedCall {
  readonly engine: Engine
  /** The IDs, and the context for what the request runs. */
  readonly span: SummarySpan
  readonly held: Held
  /** Set if the engine has masks that are restored. */
  readonly restorer: Restorer | undefined

  readonly #options: CallOptions
  readonly #scope: RequestScope &
    ReplyScope & { prompt: readonly Message[]; restorer: Restorer | undefined }
  readonly #decision: Decision = { messages: [], modified: false, block: undefined }
  readonly #slot: SlotHolder
  readonly #stop = new AbortController()
  readonly #records: RailCallRecord[] = []
  readonly #start = performance.now()
  readonly #unfollow: () => void
  readonly #ownsSpan: boolean
  readonly #restoresReply: boolean
  #monitors: Pending | undefined
  /** Aborted by the caller or the reader, as opposed to a block or a failure. */
  #isCancelled = false
  #hasInput = false
  #changesReply: boolean | undefined
  #ended = false

  /** With `observe`, the call carries on a round trip whose request has ended, as a tool's checks do. */
  constructor(engine: Engine, operation: Operation, ctx: Context, options: CallOptions) {
    const { parent, outer } = options.isInner
      ? enterModelCall(ctx)
      : { parent: ctx, outer: undefined }
    const keeps = options.keepsSlot ? (operation === 'stream' ? 'streams' : 'calls') : undefined
    this.#slot = new SlotHolder(engine.slots, parent, this.#stop.signal, keeps)
    const marked = this.#slot.context
    const resumes = operation === 'observe'
    this.engine = engine
    this.span =
      outer ??
      new SummarySpan(
        { operation, resumes },
        joinOrOpenRoundTrip(marked, resumes ? 'check' : 'call'),
      )
    this.span.model ??=
      options.model ?? (resumes || operation === 'check' ? undefined : engine.model?.name)
    const { caller = '' } = options
    const { conversationId, userId } = getScope(marked)
    this.held = new Held(engine.memory, caller)
    this.restorer = listRestoring(engine).length > 0 ? new Restorer(this.held) : undefined
    this.#ownsSpan = !outer
    // In a plain check no model has seen this request's masks, so there is nothing to restore in the reply.
    this.#restoresReply = operation !== 'check'
    this.#options = options
    this.#scope = {
      engine,
      prompt: [],
      hasHiddenHistory: false,
      blocksMasks: options.blocksMasks,
      questions: new Questions(this.span, options.defersQuestions === true),
      parent: outer ? marked : this.span.context,
      signal: this.#stop.signal,
      context: options.context,
      recall: new Recall(engine.memory, `${caller}\n${userId}\n${conversationId}`, options.context),
      restorer: this.restorer,
      onRecord: options.log ? (record) => this.#records.push(record) : undefined,
      watch: (...args) => startMonitor(...args, this.span, (this.#monitors ??= new Pending())),
      inSlot: (type, work) => (engine.rails[type].mayWait ? this.#slot.run(work, true) : work()),
    }
    this.#unfollow = onAbort(options.signal, this.#cancel)
  }

  /** For a call to the model. It stops when the request does, and when the reply is no longer needed. */
  get caller(): ModelCaller {
    return this.#scope
  }

  /** The reply's calls that must not run until a person has said yes. */
  get questions(): readonly OpenQuestion[] {
    return this.#scope.questions.open
  }

  /** Puts such a question to the engine's `onAsk`. */
  putQuestion(question: OpenQuestion): Promise<boolean> {
    return putQuestion(this.#scope, this.span, question)
  }

  /** Whether the reply may leave in another form than it came, or not at all. Ask after the input rails. */
  get changesReply(): boolean {
    return (this.#changesReply ??= changesReply(this.#scope))
  }

  get isBlocked(): boolean {
    return this.#decision.block !== undefined
  }

  /** Has the engine accept the request. Replies are then checked as answers to `messages`. */
  async begin(prompt: Partial<Prompt> & Pick<Prompt, 'messages' | 'hasHiddenText'>): Promise<void> {
    // Await even if there is nothing to wait for. The request then runs in an async frame of its own, so a value
    // that a rail enters into an `AsyncLocalStorage` cannot leak to the caller.
    await this.#slot.accept()
    this.#decision.messages = this.#scope.prompt = prompt.messages
    this.#scope.hasHiddenHistory ||= prompt.hasHiddenText
    this.#scope.request ??= prompt
  }

  /** Calls `begin`, and runs the tool-result and input rails, which edit `prompt`. */
  async input(
    prompt: Prompt,
    options: InputOptions = {},
    onRewritten?: () => void,
  ): Promise<RailsResult> {
    await this.begin(prompt)
    const { input, tool_result } = this.engine.rails
    const check = () => checkRequest(this.#scope, prompt, options, onRewritten)
    const checked = await (input.mayWait || tool_result.mayWait
      ? this.#slot.run(check, this.#hasInput)
      : check())
    if (this.#hasInput) this.#addFields(prompt)
    this.#hasInput = true
    this.#changesReply = undefined
    if (!checked.block) for (const kind of prompt.unread) this.span.unchecked.add(kind)
    if (!this.#restoresReply) this.#scope.restorer = undefined
    return this.#note(checked)
  }

  /** Runs the input side on each prompt by itself, as for the entries of a list. Returns the block of each, if any. */
  async inputEach(prompts: readonly Prompt[]): Promise<(Refused | undefined)[]> {
    await this.begin({ messages: [], hasHiddenText: false })
    const results: RailsResult[] = []
    const check = async (prompt: Prompt, at: number) =>
      (results[at] = await checkRequest(this.#scope, prompt, { mayIgnoreEdits: true }))
    // Masks that are restored get their numbers one text after the other.
    await this.#slot.run(() => forEachAtOnce(prompts, this.restorer ? 1 : AT_ONCE, check), true)
    return results.map((result) => this.#note(result).block)
  }

  /** Blocks the call for what a rail found in an earlier one. */
  refuse(block: Refused): void {
    this.span.summary.addStop(block.rail, block.outcome.failed)
    this.#decision.block ??= block
  }

  /** Runs the input side and then, unless a rail blocks, `send`. A speculative engine starts it earlier. */
  async ask<T>(
    prompt: Prompt,
    options: InputOptions,
    send: () => Promise<T>,
  ): Promise<T | undefined> {
    let answer: Promise<T> | undefined
    const checked = await this.input(prompt, { showsLookBack: true, ...options }, () => {
      answer = send()
      answer.catch(() => {})
    })
    if (!checked.block) return answer ?? send()
    // The block has aborted it. Its span ends before the request's does.
    await answer?.catch(() => {})
    return undefined
  }

  /** Runs a framework's call to its model, with the IDs out of baggage. */
  async callModel<T>(call: () => T | PromiseLike<T>): Promise<T> {
    return race(context.with(enterModel(this.#scope.parent), call), this.#stop.signal)
  }

  /** Reads a model's stream in the same way. It is closed when the reply is no longer needed. */
  readModel<T>(stream: AsyncIterable<T>): AsyncIterable<T> {
    return readSource(stream, enterModel(this.#scope.parent), this.#stop.signal)
  }

  /** Runs tool-call and output rails on a reply, and then restores the request's masks in it. */
  async output<S>(parts: readonly Part<S>[]): Promise<CheckedReply<S>> {
    noteModelAnswered(this.#scope.parent)
    const { restorer, questions } = this.#scope
    let checked = await checkReply(this.#scope, parts)
    const block =
      checked.block || questions.isEmpty ? undefined : await questions.settle(this.#scope)
    if (block) checked = { parts: [], modified: false, block }
    return this.#note(
      restorer?.vault?.isEmpty === false ? restoreReply(restorer, checked) : checked,
    )
  }

  /** As `output`, for a stream. Each item is a list of the parts that arrived together. A block comes last. */
  async *outputStream<S>(parts: AsyncIterable<readonly Part<S>[]>) {
    noteModelAnswered(this.#scope.parent)
    const { restorer } = this.#scope
    const stream = guardStream(this.#scope, parts, this.changesReply)
    const restores = restorer?.vault?.isEmpty === false
    for await (const checked of restores ? restoreStream(restorer, stream) : stream) {
      if (this.span.firstTextSeconds === undefined && joinText(checked.parts))
        this.span.firstTextSeconds = this.#seconds()
      yield this.#note(checked)
    }
  }

  /** Stops what is still under way, such as a model's stream. The call itself does not end. */
  abort(reason?: unknown): void {
    this.#stop.abort(reason)
  }

  /** Runs `work`, and ends the call if that fails. */
  async run<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work()
    } catch (error) {
      this.fail(error)
      throw error
    }
  }

  /** As `run`, for work that is a stream. The call also ends when the stream's reader leaves. */
  runStream<T>(items: AsyncGenerator<T, T | undefined>) {
    return tieToRequest(items, {
      signal: this.#options.signal,
      cancel: this.#cancel,
      idleTimeoutMs: this.engine.streaming.idleTimeoutMs,
      fail: (error) => this.fail(error),
    })
  }

  /** Ends the span, frees the slot, and gives the verdict. `content` counts only if nothing blocked. */
  async end(content = ''): Promise<CheckResult> {
    // Wait one tick, so that monitors which need no I/O have their verdicts in the result.
    if (this.#monitors?.size) await new Promise((resolve) => process.nextTick(resolve))
    const isFirst = !this.#ended
    this.#close({})
    if (this.#options.log) await this.#monitors?.settled()
    const result = buildResult(this.span, this.#decision, content)
    if (this.#options.log) result.log = buildLog(this.#records, this.#seconds())
    if (isFirst) this.#options.onResult?.(result)
    return result
  }

  /** Ends the call with an error, unless it has ended. */
  fail(error: unknown): void {
    if (this.#ended) return
    this.#stop.abort(error)
    const isRefusal = error instanceof RailsBusyError || error instanceof RailsClosedError
    const status = isRefusal && !this.#slot.hasBegun ? 'rejected' : 'error'
    this.#close(this.#isCancelled ? { status: 'cancelled' } : { status, error })
    if (this.#hasInput) this.#options.onResult?.(buildResult(this.span, this.#decision, ''))
  }

  /** The model also reads what a middleware further in has added. */
  #addFields(added: Prompt): void {
    const { fields = [], hiddenHistory } = this.#scope.request ?? {}
    this.#scope.request = { fields: [...fields, ...added.fields], hiddenHistory }
  }

  #close(ending: WorkEnding): void {
    if (this.#ended) return
    this.#ended = true
    this.#unfollow()
    if (this.#decision.modified) this.span.summary.addStatus('modified')
    this.span.queuedSeconds += this.#slot.waitedSeconds
    if (this.#ownsSpan) this.span.end(ending)
    this.#slot.leave()
  }

  readonly #cancel = (reason: unknown): void => {
    this.#isCancelled = true
    this.#stop.abort(reason)
  }

  #note<R extends Readonly<RailsResult>>(checked: R): R {
    this.#decision.modified ||= checked.modified
    this.#decision.block ??= checked.block
    if (checked.block) this.#stop.abort()
    return checked
  }

  #seconds(): number {
    return (performance.now() - this.#start) / 1000
  }
}
