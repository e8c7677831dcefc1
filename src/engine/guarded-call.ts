/** The one interface that adapters use. An adapter translates its framework's shapes, and drives this. */
import { type Context, context } from '@opentelemetry/api'
import { assertReadable } from '../content/message-text.js'
import type { Message } from '../content/messages.js'
import { joinOrOpenRoundTrip } from '../context/round-trip.js'
import { enterModel } from '../context/scope.js'
import type { RailIds } from '../telemetry/span.js'
import { noteModelAnswered } from '../telemetry/summary.js'
import { type Operation, SummarySpan, type WorkEnding } from '../telemetry/summary-span.js'
import { createController, onAbort, race } from '../util/abort.js'
import type { RailType } from '../verdict/outcome.js'
import type { RailCallRecord } from '../verdict/record.js'
import { checkReply } from './checks/check-reply.js'
import { type Block, type CheckScope, type RailsJob, runRails } from './checks/run-rails.js'
import {
  findLastUserText,
  findTurn,
  findUnrefused,
  listRailTypes,
  toRailType,
} from './checks/turns.js'
import { RailsBusyError, RailsClosedError } from './errors.js'
import { type Engine, hasRails } from './options.js'
import type { Part } from './parts.js'
import { buildResult } from './result.js'
import { guardStream, type OnVerdict } from './streaming/guard-stream.js'
import { tieToRequest } from './streaming/lifetime.js'
import { readSource } from './streaming/source.js'
import type { CheckResult, RailInput } from './types.js'

export { findTurn, toRailType } from './checks/turns.js'
export { type Engine, getEngine, hasRails, isEngine, withDirections } from './options.js'
export { joinText, listToolCalls, type Part } from './parts.js'

/** On a request of the engine: for a caller that needs to know of things before the result. */
export const HOOKS = Symbol.for('railtrace.hooks')

export interface CallOptions {
  readonly signal?: AbortSignal | undefined
  readonly log?: boolean | undefined
  readonly context?: RailInput['context']
  /** Another middleware's call round the same model call, whose span this one shares. */
  readonly outer?: GuardedCall | undefined
  readonly [HOOKS]?: { onOpen?(ids: RailIds): void; onModelAnswer?(): void }
}

interface InputOptions {
  readonly skip?: RailsJob['skip']
  /** Checks the last thing that the user said, if this turn has nothing of theirs. */
  readonly looksBack?: boolean
  /** With the engine's `speculative` option, gets the prompt before the last rails have run. */
  readonly onRewritten?: (messages: readonly Message[]) => void
}

/** One request's life in the engine: its round trip, span, slot and verdict so far. */
export class GuardedCall {
  readonly engine: Engine
  /** The IDs, and the context for what the request runs. */
  readonly span: SummarySpan
  readonly onRecord: CheckScope['onRecord']
  /** The first block. Nothing more is to run once it is set. */
  block: Block | undefined
  modified = false
  /** Whether a rail changed the reply, as opposed to the prompt. */
  replyModified = false
  /** The messages for the model: after any rewrite, and without refused turns. */
  messages: readonly Message[] = []

  readonly #operation: Operation
  readonly #scope: CheckScope
  readonly #outerRequest: unknown
  readonly #ownsSpan: boolean
  readonly #controller = createController()
  /** Aborted by the caller or the reader, as opposed to a block or a failure. */
  #isCancelled = false
  readonly #records: RailCallRecord[] | undefined
  readonly #start = performance.now()
  readonly #callerSignal: AbortSignal | undefined
  readonly #unfollow: () => void
  #release: (() => void) | undefined
  #ended = false

  /** With `observe`, the call carries on a round trip whose request has ended, as a tool's checks do. */
  constructor(engine: Engine, operation: Operation, parent: Context, options: CallOptions) {
    const { outer } = options
    const marked = parent.setValue(engine.slots.key, this)
    const resumes = operation === 'observe'
    const records: RailCallRecord[] | undefined = options.log ? [] : undefined
    this.engine = engine
    this.span =
      outer?.span ??
      new SummarySpan(
        { operation, resumes },
        joinOrOpenRoundTrip(marked, resumes ? 'check' : 'call'),
      )
    this.onRecord = records && ((record) => records.push(record))
    this.#operation = operation
    this.#records = records
    this.#ownsSpan = !outer
    this.#outerRequest = parent.getValue(engine.slots.key)
    this.#scope = {
      engine,
      parent: outer ? marked : this.span.context,
      signal: this.#controller.signal,
      context: options.context,
      onRecord: this.onRecord,
    }
    this.#callerSignal = options.signal
    this.#unfollow = onAbort(options.signal, this.#cancel)
    options[HOOKS]?.onOpen?.(this.span)
  }

  /** For the model. It aborts when the request does, and when the reply is no longer needed. */
  get signal(): AbortSignal {
    return this.#controller.signal
  }

  get refusal(): string {
    return this.engine.refusal[this.block?.outcome.failed ? 'failed' : 'blocked']
  }

  /**
   * Waits for a slot, and runs tool-result and input rails. Returns, for each of `this.messages`,
   * its index in `all`.
   */
  async input(all: readonly Message[], { skip, looksBack, onRewritten }: InputOptions = {}) {
    await this.#takeSlot()
    const { engine } = this
    const refusals = engine.refusedTurns === 'keep' ? [] : Object.values(engine.refusal)
    const positions = findUnrefused(all, refusals)
    this.messages = positions.map((index) => all[index] as Message)
    const turn = findTurn(this.messages)
    if (hasRails(engine, 'input') || hasRails(engine, 'tool_result'))
      for (const message of this.messages) if (toRailType(message.role)) assertReadable(message)
    if (hasRails(engine, 'tool_result'))
      await this.#run({ type: 'tool_result', turn, skip, positions })

    const lastSaid = looksBack && hasRails(engine, 'input') ? findLastUserText(this.messages) : turn
    const job = { type: 'input', turn: Math.min(turn, lastSaid), skip, positions } as const
    if (engine.speculative && onRewritten) {
      await this.#run({ ...job, only: 'rewriting' })
      if (!this.block) onRewritten(this.messages)
      await this.#run({ ...job, only: 'nonRewriting' })
    } else await this.#run(job)
    return positions
  }

  /** Waits for a slot, and runs rails of these types, each on its latest turn. */
  async check(messages: readonly Message[], types: readonly RailType[], skip?: RailsJob['skip']) {
    await this.#takeSlot()
    this.messages = messages
    for (const type of types) {
      const turn = findTurn(messages, (message) => listRailTypes(message).includes(type))
      await this.#run({ type, turn, skip })
    }
  }

  /** Runs a framework's call to its model, with the IDs out of baggage. */
  async callModel<T>(call: () => T | PromiseLike<T>): Promise<T> {
    return race(context.with(enterModel(this.#scope.parent), call), this.signal)
  }

  /** Reads a model's stream in the same way. It is closed when the reply is no longer needed. */
  readModel<T>(stream: AsyncIterable<T>): AsyncIterable<T> {
    return readSource(stream, enterModel(this.#scope.parent), this.signal)
  }

  /** Runs tool-call and output rails on a reply. Returns what may be passed on: nothing, after a block. */
  async output<S>(parts: readonly Part<S>[]): Promise<Part<S>[]> {
    noteModelAnswered(this.#scope.parent)
    const result = await checkReply(this.#scope, this.messages, parts)
    this.#noteReply(result)
    return result.parts
  }

  /** The same for a reply that is being streamed. It ends early on a block. */
  outputStream<S>(parts: AsyncIterable<Part<S>>): AsyncGenerator<Part<S>> {
    noteModelAnswered(this.#scope.parent)
    return guardStream(this.#scope, this.messages, parts, this.#noteReply)
  }

  /** Runs `work`, and ends the call however that goes. */
  async run<T>(work: () => Promise<T>): Promise<T> {
    try {
      const value = await work()
      this.end()
      return value
    } catch (error) {
      this.end(error)
      throw error
    }
  }

  /** The same for work that is a stream: the call also ends when its reader leaves. */
  runStream<T>(items: AsyncGenerator<T, T | undefined>) {
    return tieToRequest(items, {
      signal: this.#callerSignal,
      cancel: this.#cancel,
      idleTimeoutMs: this.engine.streaming.idleTimeoutMs,
      end: (...failure) => this.end(...failure),
    })
  }

  /** Ends the span and frees the slot. Only the first call counts. */
  end(...failure: [] | [error: unknown]): void {
    if (this.#ended) return
    this.#ended = true
    this.#unfollow()
    if (failure.length > 0) this.#controller.abort(failure[0])
    if (this.modified) this.span.summary.addStatus('modified')
    if (this.#ownsSpan) this.span.end(failure.length > 0 ? this.#describeFailure(failure[0]) : {})
    this.#release?.()
    this.engine.slots.leave(this)
  }

  /** The verdict so far. `content` counts only if nothing blocked. */
  result(content = ''): CheckResult {
    return buildResult(this, content, this.#records, this.#seconds())
  }

  /**
   * Always awaited, also when a slot is free: the request then has an async frame of its own, and
   * what it puts in an `AsyncLocalStorage` cannot reach its submitter.
   */
  async #takeSlot(): Promise<void> {
    const { signal } = this.#controller
    const { slots } = this.engine
    signal.throwIfAborted()
    if (!slots.accept(this, this.#outerRequest)) return
    const queue = this.#operation === 'stream' ? slots.streams : slots.calls
    const waits = queue.isFull
    this.#release = await queue.acquire(signal)
    if (waits) this.span.queuedSeconds = this.#seconds()
    signal.throwIfAborted()
  }

  async #run(job: RailsJob): Promise<void> {
    if (this.block || !hasRails(this.engine, job.type)) return
    const result = await runRails(this.#scope, this.messages, job)
    this.messages = result.messages
    this.#note(result)
  }

  readonly #cancel = (reason: unknown): void => {
    this.#isCancelled = true
    this.#controller.abort(reason)
  }

  readonly #note: OnVerdict = ({ modified, block }) => {
    this.modified ||= modified
    this.block ??= block
    if (block) this.#controller.abort()
  }

  readonly #noteReply: OnVerdict = (verdict) => {
    this.replyModified ||= verdict.modified
    this.#note(verdict)
  }

  #describeFailure(error: unknown): WorkEnding {
    if (this.#isCancelled) return { status: 'cancelled' }
    const isRefusal = error instanceof RailsBusyError || error instanceof RailsClosedError
    return { status: isRefusal && !this.#release ? 'rejected' : 'error', error }
  }

  #seconds(): number {
    return (performance.now() - this.#start) / 1000
  }
}
