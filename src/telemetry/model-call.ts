/** A call to a provider, as one of railtrace's observers sees it: its verdicts, and how it ended. */
import { type Context, createContextKey } from '@opentelemetry/api'
import { findRoundTrip, GRAPH_RUN, type GraphRun, openRoundTrip } from '../context/round-trip.js'
import { getScope, type Tokens, updateScope } from '../context/scope.js'
import { shared } from '../util/shared.js'
import { collectEvidence } from '../verdict/evidence.js'
import { Fault } from '../verdict/fault.js'
import { type HostedCheck, hasBlock } from '../verdict/hosted.js'
import { gravity } from '../verdict/status.js'
import { type CheckEnding, fromOutcome } from './check.js'
import { markAsBlock, reportFault } from './errors.js'
import { startRailSpan } from './rail-span.js'
import { startRoundTripSpan } from './round-trip.js'
import { findSummary } from './summary.js'
import { endingWith, type SummarySpan, type WorkEnding } from './summary-span.js'
import { readTokens } from './tokens.js'

const OUTER = createContextKey('railtrace.outer-call')

/** On the context of a call whose caller reads the raw answer and records it, so that a patched client need not. */
export const UNOBSERVED = createContextKey('railtrace.unobserved')

/** The AI SDK's replies and errors that a middleware has recorded. A reply is known by its `warnings` and headers, which keep their identity. */
export const reportedReplies = shared('reported-replies', () => new WeakSet<object>())

export interface ModelCallOptions {
  /** The name of the model that is asked. */
  readonly model?: unknown
  /** Whether the call is a round trip even with no verdict. Default: unless another observer is around it. */
  readonly counts?: boolean
}

/**
 * One call may pass several observers, such as a middleware and a patched client. The innermost one
 * that sees a verdict records the call, since it sees most. With no verdict, the outermost one does.
 * Only the end shows which of them that is, so the spans are made then.
 *
 * An inner observer may belong to another copy of railtrace, so what it reads is not `#` private.
 */
export class ModelCall {
  private readonly parent: Context
  readonly #model: unknown
  readonly #start = performance.now()
  /** A stream repeats its verdicts. Each check keeps the gravest, and the one with most evidence. */
  readonly #found = new Map<string, { check: HostedCheck; weight: number; at: number }>()
  /** Set if a rail makes this call: the rail's tokens, and those that any of its observers has seen so far. */
  private readonly tokens: { readonly rail: Tokens; readonly own: Tokens } | undefined
  #counts: boolean
  private isQuiet = false
  private hasEnded = false

  constructor(parent: Context, { model, counts }: ModelCallOptions = {}) {
    const found = parent.getValue(OUTER) as ModelCall | undefined
    const outer = found && !found.hasEnded ? found : undefined
    const rail = getScope(parent).railTokens
    this.tokens = outer ? outer.tokens : undefined
    if (rail) this.tokens = { rail, own: { input: 0, output: 0 } }
    this.parent = parent
    this.#model = model
    this.#counts = counts ?? !outer
  }

  /** Tells the outer observers of this call that an inner one records it. */
  static takeOver(ctx: Context): void {
    // A call inside a rail, such as a judge's, is another call than theirs.
    const outer = getScope(ctx).within !== 'rail' && (ctx.getValue(OUTER) as ModelCall | undefined)
    if (!outer) return
    outer.isQuiet = true
    ModelCall.takeOver(outer.parent)
  }

  /** The context of the code that made the call in `ctx`, before any observer entered it. */
  static findCaller(ctx: Context): Context {
    const outer = getScope(ctx).within === 'model' && (ctx.getValue(OUTER) as ModelCall | undefined)
    return outer ? ModelCall.findCaller(outer.parent) : ctx
  }

  /** The context in which to make the call. */
  get context(): Context {
    const ctx = this.tokens ? updateScope(this.parent, { railTokens: undefined }) : this.parent
    return ctx.setValue(OUTER, this)
  }

  /** Never throws, whatever `read` makes of a provider's answer. */
  add<T>(read: (answer: T) => readonly HostedCheck[], answer: T): void {
    try {
      this.#addTokens(answer)
      for (const check of read(answer)) {
        const key = `${check.type} ${check.name}`
        const { outcome, wentOn } = check
        // A filter that could not run on one chunk must not hide that it blocked another.
        const rank = outcome && !wentOn ? gravity(outcome.decision) : gravity('block') - 0.5
        const weight = 1000 * rank + collectEvidence(outcome?.metadata).entries.length
        if (weight > (this.#found.get(key)?.weight ?? -1))
          this.#found.set(key, { check, weight, at: performance.now() })
        ModelCall.takeOver(this.parent)
      }
    } catch (error) {
      reportFault(error)
    }
  }

  /** A stream may repeat its counts as they grow, so the rail gets only what is new. */
  #addTokens(answer: unknown): void {
    if (!this.tokens) return
    const { rail, own } = this.tokens
    const reported = readTokens(answer)
    for (const type of ['input', 'output'] as const) {
      const added = Math.max(0, reported[type] - own[type])
      own[type] += added
      rail[type] += added
    }
  }

  /** Ends with the call's error, which is no fault if `read` finds a block in it. */
  fail(read: (error: unknown) => readonly HostedCheck[], error: unknown): void {
    this.add((thrown) => {
      const checks = read(thrown)
      if (hasBlock(checks)) markAsBlock(thrown)
      return checks
    }, error)
    this.end(endingWith(error))
  }

  /** Records the checks, each as an instant: a provider does not say how long they took. */
  end(ending: WorkEnding = {}): void {
    const found = [...this.#found.values()]
    const isRecorded = found.length > 0 || this.#counts
    this.#found.clear()
    this.#counts = false
    this.hasEnded = true
    // Inside a rail, the rail's own span is the check.
    if (!isRecorded || this.isQuiet || getScope(this.parent).within === 'rail') return
    const joined = this.#findRoundTrip()
    const span = joined ? undefined : startRoundTripSpan(this.parent, undefined, this.#start)
    for (const type of ['input', 'output']) {
      for (const { check, at } of found.filter((each) => each.check.type === type)) {
        const startTime = type === 'input' ? this.#start : at
        startRailSpan({ startTime, ...check }, span?.context ?? (joined as Context)).end(
          toEnding(check),
          startTime,
        )
      }
    }
    if (span && typeof this.#model === 'string') span.model = this.#model
    span?.end(ending)
  }

  /** The context of the round trip that this call is a part of, if there is one. */
  #findRoundTrip(): Context | undefined {
    if (findRoundTrip(this.parent, 'provider') !== undefined) return this.parent
    const open = (this.parent.getValue(GRAPH_RUN) as GraphRun | undefined)?.open
    return open?.awaitsModel ? open.context : undefined
  }
}

/**
 * Says where a guard's spans go. The guard records its model call, so outer observers do not. If it runs inside
 * another guard's model call, it joins that round trip and shares that guard's span, `outer`.
 */
export function enterModelCall(ctx: Context): { parent: Context; outer?: SummarySpan | undefined } {
  ModelCall.takeOver(ctx)
  const { within, roundTripId } = getScope(ctx)
  if (within !== 'model' || getScope(ModelCall.findCaller(ctx)).within === 'tool')
    return { parent: ctx }
  const outer = findSummary(ctx)?.request as SummarySpan | undefined
  return outer ? { parent: ctx, outer } : { parent: openRoundTrip(ctx, roundTripId) }
}

export function toEnding({ outcome, wentOn }: HostedCheck): CheckEnding {
  if (outcome) return fromOutcome(outcome, !wentOn)
  return {
    verdict: 'error',
    error: new Fault('RailServiceError', 'the provider could not run the check'),
    stop: false,
  }
}
