/** LangChain's own PII and moderation middleware. */
import { createHash, randomUUID } from 'node:crypto'
import type { Context } from '@opentelemetry/api'
import { currentContext } from '../../context/manager.js'
import { findRoundTrip, GRAPH_RUN, type GraphRun, openRoundTrip } from '../../context/round-trip.js'
import { adoptThread, enterRail } from '../../context/scope.js'
import { fromOpenAIModeration } from '../../outcomes/openai-moderation.js'
import { type CheckEnding, fromOutcome } from '../../telemetry/check.js'
import { observe } from '../../telemetry/observe.js'
import { observeStream } from '../../telemetry/observe-stream.js'
import { startRailSpan } from '../../telemetry/rail-span.js'
import { startRoundTripSpan } from '../../telemetry/round-trip.js'
import { endingWith } from '../../telemetry/summary-span.js'
import { fromError } from '../../telemetry/trace-rail.js'
import { peek } from '../../util/peek.js'
import { allow, block, transform } from '../../verdict/outcome.js'
import type { Hook, Library, Untyped } from '../patch.js'
import { watchReads } from './watch-reads.js'

const BUILT_IN = /^(?:PIIMiddleware\[(.+)\]|OpenAIModerationMiddleware)$/

export const langchain = {
  name: 'langchain',
  versions: { from: '1.5.0', below: '2' },
  methods({ createAgent }) {
    // The node classes are not exported. An agent that never runs has one of each.
    const middleware = [{ name: 'probe', beforeModel() {}, afterModel() {} }]
    const { graph } = createAgent({ model: 'none', middleware })
    const nodeClass = (node: string) =>
      Object.getPrototypeOf(graph.builder.nodes[`probe.${node}`].runnable)
    return [
      [nodeClass('before_model'), 'runHook', observeHook(true)],
      [nodeClass('after_model'), 'runHook', observeHook(false)],
      // Every way of running a graph goes through this generator.
      [Object.getPrototypeOf(graph), '_streamIterator', onRun],
    ]
  },
} as const satisfies Library

const onRun: Hook = (call) => {
  const run: GraphRun = {}
  return observeStream(call(), currentContext().setValue(GRAPH_RUN, run), {
    onEnd: (early) => run.open?.end(early ? { status: 'cancelled' } : {}),
    onError: (error) => run.open?.end(endingWith(error)),
  })
}

/** Run the hook as usual. Only the fields that it has read show what it checked, so its span is made afterwards. */
function observeHook(before: boolean): Hook {
  return (call, { middleware }, args) => {
    const name = peek(middleware, 'name') as string
    if (!BUILT_IN.test(name)) return call()
    const [state, runtime] = args
    const messages: Untyped[] = state.messages ?? []
    const lastAsked = before
      ? messages.at(-1)
      : messages[messages.findLastIndex(({ type }) => type === 'ai') - 1]
    const thread = runtime.configurable?.thread_id
    const parent = enterRoundTrip(
      adoptThread(currentContext(), thread),
      deriveId(thread, lastAsked),
      before,
    )

    const watched = watchReads(messages)
    args[0] = { ...state, messages: watched.standIns }
    const startTime = performance.now()
    const record = (ending: CheckEnding) => {
      const target = watched.target()
      if (target)
        startRailSpan({ name, source: 'langchain', ...target, startTime }, parent).end(ending)
    }
    return observe(enterRail(parent, name), call, {
      onValue(update) {
        if (update?.messages) update.messages = update.messages.map(watched.toOriginal)
        const details = { metadata: { entity_types: BUILT_IN.exec(name)?.slice(1) } }
        if (update?.jumpTo) record(fromOutcome(block()))
        else record(fromOutcome(update?.messages ? transform('', details) : allow()))
      },
      onError: (error) => record(readError(error)),
    })
  }
}

/**
 * Joins the application's round trip, or else the one that this run has open. The span of that one ends when the
 * next opens.
 */
function enterRoundTrip(ctx: Context, id: string, awaitsModel: boolean): Context {
  if (findRoundTrip(ctx, 'call') !== undefined) return ctx
  const run = ctx.getValue(GRAPH_RUN) as GraphRun | undefined
  if (!run) return openRoundTrip(ctx, id)
  if (run.open?.id !== id) {
    run.open?.end({})
    const span = startRoundTripSpan(ctx, id)
    run.open = { id, context: span.context, end: (ending) => span.end(ending) }
  }
  run.open.awaitsModel = awaitsModel
  return run.open.context
}

/**
 * Each node derives the same ID from the last message before the reply, also after an interrupt.
 * It has the shape of a UUID of version 8, the one for derived IDs.
 */
function deriveId(thread: unknown, lastAsked: { id?: string } | undefined): string {
  if (lastAsked?.id === undefined) return randomUUID()
  const hex = createHash('sha256')
    .update(`${String(thread)}\n${lastAsked.id}`)
    .digest('hex')
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5')
}

/** These two errors are how the middlewares block. Both hold raw text in other fields. */
function readError(error: Untyped): CheckEnding {
  if (error?.name === 'OpenAIModerationError')
    return fromOutcome(fromOpenAIModeration(error.result))
  if (error?.name !== 'PIIDetectionError') return fromError(error)
  const { piiType, matches } = error
  return fromOutcome(
    block({ metadata: { entity_types: [piiType], counts: { [piiType]: matches.length } } }),
  )
}
