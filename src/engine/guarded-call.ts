/** The one interface that adapters use. An adapter translates its framework's shapes, and drives this. */
import { type Context, context } from '@opentelemetry/api'
import { KnownValues } from '../content/known-values.js'
import type { Message } from '../content/messages.js'
import type { Prompt } from '../content/prompt.js'
import type { Vault } from '../content/vault.js'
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
import { Answers } from './checks/answers.js'
import { type CheckedReply, checkReply } from './checks/check-reply.js'
import { checkRequest, type InputOptions } from './checks/check-request.js'
import type { ReplyState } from './checks/check-text.js'
import { type OpenQuestion, putQuestion, Questions } from './checks/questions.js'
import { RefusedTexts } from './checks/refused.js'
import type { RailsResult } from './checks/run-rail.js'
import type { Refused, RequestState } from './checks/state.js'
import { changesReply, type Engine, listDataRails, listEnforcing } from './engine.js'
import { RailsBusyError, RailsClosedError } from './errors.js'
import { Facts } from './facts.js'
import { HeldTurns } from './held-turns.js'
import { HiddenValues } from './hidden-values.js'
import { buildLog } from './log.js'
import type { ModelCaller } from './model/call.js'
import { startMonitor } from './monitors.js'
import { joinText, type Part } from './parts.js'
import { restoreReply, restoreStream } from './restore-reply.js'
import { buildResult, type Decision } from './result.js'
import { SlotHolder } from './slot-holder.js'
import { guardStream } from './streaming/guard-stream.js'
import type { CheckResult, RailInput } from './types.js'
import { Vouching } from './vouching.js'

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
  readonly apiKey?: string | undefined
  /** The tokens that this call shares with others, as the calls of one MCP transport do. */
  readonly vault?: Vault | undefined
  /** Set by an adapter whose framework puts a rail's question to a person. It finds them in `questions`. */
  readonly defersQuestions?: boolean | undefined
  /** Set if the caller may drop a rewrite of the reply, so that only a block protects it. */
  readonly blocksMasks?: boolean | undefined
  /** Gets the call as it is made, for an adapter that needs its IDs even if it fails. */
  readonly onOpen?: ((call: GuardedCall) => void) | undefined
  /** Gets the verdict once, also if the call fails after its input has been checked. */
  readonly onResult?: ((result: CheckResult) => void) | undefined
}

const AT_ONCE = 8
/** For each request: the values that the outermost guard around its model call has hidden. */
const valuesOf = new WeakMap<SummarySpan, HiddenValues>()

/** One request's life in the engine: its round trip, its span and its slot. Each step returns its verdict. */
export class GuardedCall {
  readonly engine: Engine
  /** The IDs, and the context for what the request runs. */
  readonly span: SummarySpan
  readonly facts: Facts
  /** Set if the engine has data rails for input or tools' results. */
  readonly values: HiddenValues | undefined
  /** Set if a rail needs to know about turns that the provider holds. */
  readonly turns: HeldTurns | undefined

  readonly #options: CallOptions
  readonly #state: RequestState & ReplyState & { prompt: readonly Message[] }
  readonly #decision: Decision = { messages: [], modified: false, block: undefined }
  readonly #slot: SlotHolder
  readonly #stop = new AbortController()
  readonly #records: RailCallRecord[] = []
  readonly #start = performance.now()
  readonly #unfollow: () => void
  readonly #ownsSpan: boolean
  readonly #isCheck: boolean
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
    if (operation === 'generate' || operation === 'stream') {
      const names = listEnforcing(engine)
      this.span.inPlace = outer?.inPlace ? [...new Set([...outer.inPlace, ...names])] : names
    }
    const { apiKey = '' } = options
    const { conversationId, userId } = getScope(marked)
    const conversation = JSON.stringify([userId, conversationId])
    this.facts = new Facts(engine.facts, apiKey, engine.store)
    const [hides, asks] = [
      listDataRails(engine).length > 0,
      engine.rails.tool_call.all.some((rail) => rail.asks),
    ]
    if (hides || asks) this.turns = new HeldTurns(this.facts, asks)
    if (hides && this.turns) {
      const outerValues = valuesOf.get(this.span)
      this.values = new HiddenValues(
        engine,
        this.facts,
        this.turns,
        options.vault,
        outerValues?.vault,
      )
      if (!outerValues) valuesOf.set(this.span, this.values)
    }
    this.#ownsSpan = !outer
    this.#isCheck = operation === 'check'
    this.#options = options
    this.#state = {
      engine,
      prompt: [],
      hasHiddenHistory: false,
      blocksMasks: options.blocksMasks,
      questions: new Questions(this.span, options.defersQuestions === true),
      facts: this.facts,
      vouching: new Vouching(this.facts, marked, this.turns),
      parent: outer ? marked : this.span.context,
      signal: this.#stop.signal,
      context: options.context,
      apiKey,
      answers: new Answers(engine.cache, apiKey, conversation, options.context),
      refused: new RefusedTexts(this.facts, conversation),
      values: this.values,
      secrets: engine.hasRemoteDetector ? new KnownValues() : undefined,
      onRecord: options.log ? (record) => this.#records.push(record) : undefined,
      watch: (...args) => startMonitor(...args, this.span, (this.#monitors ??= new Pending())),
      outOfSlot: (work) => this.#slot.pause(work),
      inSlot: (type, work) => (engine.rails[type].mayWait ? this.#slot.run(work, true) : work()),
    }
    this.#unfollow = onAbort(options.signal, this.#cancel)
    options.onOpen?.(this)
  }

  /** For a call to the model. It stops when the request does, and when the reply is no longer needed. */
  get caller(): ModelCaller {
    return this.#state
  }

  /** The reply's calls that must not run until a person has said yes. */
  get questions(): readonly OpenQuestion[] {
    return this.#state.questions.open
  }

  /** Puts such a question to the engine's `onAsk`. */
  putQuestion(question: OpenQuestion): Promise<boolean> {
    return putQuestion(this.#state, this.span, question)
  }

  /** Whether the reply may leave in another form than it came, or not at all. Ask after the input rails. */
  get changesReply(): boolean {
    return (this.#changesReply ??= changesReply(this.engine, this.values))
  }

  get isBlocked(): boolean {
    return this.#decision.block !== undefined
  }

  /** Waits for a slot, and throws if the engine is closed or its queue is full. Replies are then checked as answers to `messages`. */
  async begin(
    prompt: Pick<Prompt, 'messages' | 'hasHiddenText' | 'listTools'>,
    asRead?: readonly Message[],
  ): Promise<void> {
    // Await even if there is nothing to wait for. The request then runs in an async frame of its own, so a value
    // that a rail enters into an `AsyncLocalStorage` cannot leak to the caller.
    await this.#slot.accept()
    this.#decision.messages = this.#state.prompt = prompt.messages
    this.#state.hasHiddenHistory ||= prompt.hasHiddenText
    this.#state.vouching.asRead = asRead
    this.#state.vouching.listTools ??= prompt.listTools
  }

  /** Gets from the store what the checks of `prompt` will read, so that those need not wait. */
  async fetchFacts(prompt: Prompt): Promise<void> {
    const { input, tool_result } = this.engine.rails
    // Only a judge's or a service's blocks need the store. A data rail finds its values again by itself.
    const judges = [...input.all, ...tool_result.all].some(
      ({ detection }) => !detection?.guardsData,
    )
    await Promise.all([
      this.turns?.fetch(prompt, this.values?.listWanted(prompt) ?? []),
      judges && this.#state.refused.fetch(prompt),
    ])
  }

  /** Calls `begin`, and runs the tool-result and input rails, which edit `prompt`. */
  async input(
    prompt: Prompt,
    options: InputOptions = {},
    onRewritten?: () => void,
  ): Promise<RailsResult> {
    await this.begin(prompt)
    if (this.facts.isShared) await this.fetchFacts(prompt)
    if (!this.values) this.turns?.load(prompt)
    const { input, tool_result } = this.engine.rails
    const check = () => checkRequest(this.#state, prompt, options, onRewritten)
    const checked = await (input.mayWait || tool_result.mayWait
      ? this.#slot.run(check, this.#hasInput)
      : check())
    this.#hasInput = true
    // In a plain check no model has seen this request's tokens, so there is nothing to restore in the reply.
    if (this.#isCheck) this.#state.values = undefined
    this.#changesReply = undefined
    if (!checked.block) for (const kind of prompt.unread) this.span.unchecked.add(kind)
    return this.#note(checked)
  }

  /** Runs the input side on each prompt by itself, as for the entries of a list. Returns the block of each, if any. */
  async inputEach(prompts: readonly Prompt[]): Promise<(Refused | undefined)[]> {
    await this.begin({ messages: [], hasHiddenText: false })
    const results: RailsResult[] = []
    const check = async (prompt: Prompt, at: number) =>
      (results[at] = await checkRequest(this.#state, prompt, { mayIgnoreEdits: true }))
    await this.#slot.run(() => forEachAtOnce(prompts, AT_ONCE, check), true)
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
    return race(context.with(enterModel(this.#state.parent), call), this.#stop.signal)
  }

  /** Reads a model's stream in the same way. It is closed when the reply is no longer needed. */
  readModel<T>(stream: AsyncIterable<T>): AsyncIterable<T> {
    return readSource(stream, enterModel(this.#state.parent), this.#stop.signal)
  }

  /** Runs tool-call and output rails on a reply, and then restores the request's tokens in it. */
  async output<S>(parts: readonly Part<S>[]): Promise<CheckedReply<S>> {
    noteModelAnswered(this.#state.parent)
    const { values, questions } = this.#state
    let checked = await checkReply(this.#state, parts)
    const block =
      checked.block || questions.isEmpty ? undefined : await questions.settle(this.#state)
    if (block) checked = { parts: [], modified: false, block }
    return this.#note(values?.vault.size ? restoreReply(values, checked) : checked)
  }

  /** As `output`, for a stream. Each item is a list of the parts that arrived together. A block comes last. */
  async *outputStream<S>(parts: AsyncIterable<readonly Part<S>[]>) {
    noteModelAnswered(this.#state.parent)
    const { values } = this.#state
    const stream = guardStream(this.#state, parts, this.changesReply)
    for await (const checked of values?.vault.size ? restoreStream(values, stream) : stream) {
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
    if (this.facts.isShared) await this.facts.flush()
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

  #close(ending: WorkEnding): void {
    if (this.#ended) return
    this.#ended = true
    this.#unfollow()
    if (this.#decision.modified) this.span.summary.addStatus('modified')
    this.span.queuedSeconds += this.#slot.waitedSeconds
    if (this.#ownsSpan) {
      this.span.end(ending)
      valuesOf.delete(this.span)
    }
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
