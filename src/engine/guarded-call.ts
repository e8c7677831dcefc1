/** The one interface that adapters use. An adapter translates its framework's shapes, and drives this. */
import { type Context, context } from '@opentelemetry/api'
import type { Message } from '../content/messages.js'
import type { Prompt } from '../content/prompt.js'
import type { Vault } from '../content/vault.js'
import { joinOrOpenRoundTrip } from '../context/round-trip.js'
import { enterModel } from '../context/scope.js'
import { enterModelCall } from '../telemetry/model-call.js'
import { noteModelAnswered } from '../telemetry/summary.js'
import { type Operation, SummarySpan, type WorkEnding } from '../telemetry/summary-span.js'
import { onAbort, race, Stop } from '../util/abort.js'
import { Pending } from '../util/pending.js'
import { readSource } from '../util/read-source.js'
import { tieToRequest } from '../util/stream-lifetime.js'
import type { RailCallRecord } from '../verdict/record.js'
import { type CheckedReply, checkReply } from './checks/check-reply.js'
import { type CheckedInput, checkRequest, type InputOptions } from './checks/check-request.js'
import type { CheckScope, RailsResult } from './checks/run-rails.js'
import type { Engine } from './engine.js'
import { RailsBusyError, RailsClosedError } from './errors.js'
import { buildLog } from './log.js'
import type { ModelCaller } from './model/call.js'
import { startMonitor } from './monitors.js'
import { joinText, type Part } from './parts.js'
import { restoreReply, restoreStream } from './restore.js'
import { buildResult, type Decision } from './result.js'
import { guardStream } from './streaming/guard-stream.js'
import type { CheckResult, RailInput } from './types.js'

export interface CallOptions {
  readonly signal?: AbortSignal | undefined
  readonly log?: boolean | undefined
  /** The name of the model that the request is for. */
  readonly model?: string | undefined
  readonly context?: RailInput['context']
  /** Set by a guard that may stand inside another one, or inside an observer, round the same model call. */
  readonly isInner?: boolean | undefined
  /** Gets the verdict once, also if the call fails after its input has been checked. */
  readonly onResult?: ((result: CheckResult) => void) | undefined
}

/** One request's life in the engine: its round trip, its span and its slot. Each step returns its verdict. */
export class GuardedCall {
  readonly engine: Engine
  /** The IDs, and the context for what the request runs. */
  readonly span: SummarySpan

  readonly #operation: Operation
  readonly #options: CallOptions
  readonly #scope: CheckScope & { prompt: readonly Message[]; vault?: Vault | undefined }
  readonly #decision: Decision = { messages: [], modified: false, block: undefined }
  /** Stands for the call on its context. A socket that the call opens keeps that context, and would keep its texts. */
  readonly #ticket = {}
  readonly #outerRequest: unknown
  readonly #stop = new Stop()
  readonly #records: RailCallRecord[] = []
  readonly #start = performance.now()
  readonly #unfollow: () => void
  #monitors: Pending | undefined
  #release: (() => void) | undefined
  /** Aborted by the caller or the reader, as opposed to a block or a failure. */
  #isCancelled = false
  #slot: Promise<void> | undefined
  #hasInput = false
  readonly #ownsSpan: boolean
  #ended = false

  /** With `observe`, the call carries on a round trip whose request has ended, as a tool's checks do. */
  constructor(engine: Engine, operation: Operation, ctx: Context, options: CallOptions) {
    const { parent, outer } = options.isInner
      ? enterModelCall(ctx)
      : { parent: ctx, outer: undefined }
    const marked = parent.setValue(engine.slots.key, this.#ticket)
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
    this.#ownsSpan = !outer
    this.#operation = operation
    this.#options = options
    this.#outerRequest = parent.getValue(engine.slots.key)
    this.#scope = {
      engine,
      prompt: [],
      parent: outer ? marked : this.span.context,
      stop: this.#stop,
      context: options.context,
      onRecord: options.log ? (record) => this.#records.push(record) : undefined,
      watch: (...args) => startMonitor(...args, this.span, (this.#monitors ??= new Pending())),
    }
    this.#unfollow = onAbort(options.signal, this.#cancel)
  }

  /** For a call to the model. It stops when the request does, and when the reply is no longer needed. */
  get caller(): ModelCaller {
    return this.#scope
  }

  get isBlocked(): boolean {
    return this.#decision.block !== undefined
  }

  /** Waits for a slot. Replies are then checked as answers to `messages`. */
  async begin(messages: readonly Message[]): Promise<void> {
    await (this.#slot ??= this.#takeSlot() ?? Promise.resolve())
    this.#decision.messages = this.#scope.prompt = messages
  }

  /** The same, and runs tool-result and input rails, which edit `prompt`. */
  async input(
    prompt: Prompt,
    options: InputOptions = {},
    onRewritten?: () => void,
  ): Promise<CheckedInput> {
    await this.begin(prompt.messages)
    const checked = await checkRequest(this.#scope, prompt, options, onRewritten)
    this.#hasInput = true
    // A check has no model call, so the reply that it is given has no masks of its making.
    if (this.#operation !== 'check') this.#scope.vault = checked.vault
    return this.#note(checked)
  }

  /** Runs the input side and then, unless a rail blocks, `send`. A speculative engine starts it earlier. */
  async ask<T>(
    prompt: Prompt,
    options: InputOptions,
    send: () => Promise<T>,
  ): Promise<T | undefined> {
    let answer: Promise<T> | undefined
    const checked = await this.input(prompt, { looksBack: true, ...options }, () => {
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
    return race(context.with(enterModel(this.#scope.parent), call), this.#stop)
  }

  /** Reads a model's stream in the same way. It is closed when the reply is no longer needed. */
  readModel<T>(stream: AsyncIterable<T>): AsyncIterable<T> {
    return readSource(stream, enterModel(this.#scope.parent), this.#stop)
  }

  /** Runs tool-call and output rails on a reply, and then restores the request's masks in it. */
  async output<S>(parts: readonly Part<S>[]): Promise<CheckedReply<S>> {
    noteModelAnswered(this.#scope.parent)
    const { vault } = this.#scope
    const checked = await checkReply(this.#scope, parts)
    return this.#note(vault ? restoreReply(vault, checked) : checked)
  }

  /** The same for a stream, which comes as lists of the parts that arrived together. A block comes last. */
  async *outputStream<S>(parts: AsyncIterable<readonly Part<S>[]>) {
    noteModelAnswered(this.#scope.parent)
    const { vault } = this.#scope
    const stream = guardStream(this.#scope, parts)
    for await (const checked of vault ? restoreStream(vault, stream) : stream) {
      if (this.span.firstTextSeconds === undefined && joinText(checked.parts))
        this.span.firstTextSeconds = this.#seconds()
      yield this.#note(checked)
    }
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

  /** The same for work that is a stream: the call also ends when its reader leaves. */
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
    // A monitor that waits for nothing outside the process has answered by then.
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
    const status = isRefusal && !this.#release ? 'rejected' : 'error'
    this.#close(this.#isCancelled ? { status: 'cancelled' } : { status, error })
    if (this.#hasInput) this.#options.onResult?.(buildResult(this.span, this.#decision, ''))
  }

  #close(ending: WorkEnding): void {
    if (this.#ended) return
    this.#ended = true
    this.#unfollow()
    if (this.#decision.modified) this.span.summary.addStatus('modified')
    if (this.#ownsSpan) this.span.end(ending)
    this.#release?.()
    this.engine.slots.leave(this.#ticket)
  }

  /**
   * Always awaited, also when a slot is free: the request then has an async frame of its own, and
   * what it puts in an `AsyncLocalStorage` cannot reach its submitter.
   */
  #takeSlot(): Promise<void> | undefined {
    const { slots } = this.engine
    this.#stop.throwIfAborted()
    if (!slots.accept(this.#ticket, this.#outerRequest)) return undefined
    const slot = (this.#operation === 'stream' ? slots.streams : slots.calls).acquire(this.#stop)
    if (typeof slot === 'function') return void (this.#release = slot)
    return slot.then((release) => {
      this.#release = release
      this.span.queuedSeconds = this.#seconds()
      this.#stop.throwIfAborted()
    })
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
