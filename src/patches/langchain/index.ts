/** LangChain's own PII and moderation middleware. */
import { currentContext } from '../../context/manager.js'
import { adoptThread, enter, joinOrOpenRoundTrip } from '../../context/scope.js'
import { observe } from '../../telemetry/observe.js'
import { type Conclusion, startRailSpan } from '../../telemetry/rail-span.js'
import { conclusionOf } from '../../telemetry/trace-rail.js'
import { peek } from '../../util/peek.js'
import { allow, block, transform } from '../../verdict/outcome.js'
import { fromOpenAIModeration } from '../../outcomes/openai-moderation.js'
import type { Foreign, Hook, Library } from '../patch.js'
import { derivedRoundTrip, markAnchor } from './round-trip.js'
import { watchReads } from './watch-reads.js'

const BUILT_IN = /^(?:PIIMiddleware\[(.+)\]|OpenAIModerationMiddleware)$/

export const langchainBuiltins = {
  name: 'langchain',
  versions: { from: '1.5.0', below: '2' },
  sites({ createAgent }) {
    // The node classes are not exported. An agent that never runs has one of each.
    const middleware = [{ name: 'probe', beforeModel() {}, afterModel() {} }]
    const { nodes } = createAgent({ model: 'none', middleware }).graph.builder
    const classOf = (node: string) => Object.getPrototypeOf(nodes[`probe.${node}`].runnable)
    return [
      [classOf('before_model'), 'runHook', hookFor('beforeModel')],
      [classOf('after_model'), 'runHook', hookFor('afterModel')],
    ]
  },
} as const satisfies Library

type Leg = 'beforeModel' | 'afterModel'

/** The hook runs once, as ever. What it read shows what it checked, so its span opens afterwards. */
function hookFor(leg: Leg): Hook {
  return (call, { middleware }, args) => {
    const name = peek(middleware, 'name') as string
    if (!BUILT_IN.test(name)) return call()
    const [state, runtime] = args
    const messages: Foreign[] = state.messages ?? []
    const before = leg === 'beforeModel'
    const anchor = before
      ? messages.at(-1)
      : messages[messages.findLastIndex(({ type }) => type === 'ai') - 1]
    if (before) markAnchor(anchor)

    const thread = runtime.configurable?.thread_id
    const parent = joinOrOpenRoundTrip(
      adoptThread(currentContext(), thread, "the framework's thread"),
      derivedRoundTrip(thread, anchor),
    )
    const watched = watchReads(messages)
    args[0] = { ...state, messages: watched.standIns }
    const startTime = performance.now()
    const record = (conclusion: Conclusion) => {
      const target = watched.target()
      if (target) startRailSpan({ name, ...target, startTime }, parent).end(conclusion)
    }
    return observe(enter(parent, 'rail'), call, {
      onValue(update) {
        if (update?.messages) update.messages = update.messages.map(watched.toOriginal)
        if (before) markAnchor(update?.messages?.at(-1))
        const details = { metadata: { entity_types: BUILT_IN.exec(name)?.slice(1) } }
        if (update?.jumpTo) record(conclusionOf(block()))
        else record(conclusionOf(update?.messages ? transform('', details) : allow()))
      },
      onError: (error) => record(concludeThrown(error)),
    })
  }
}

/** These two errors are how the middlewares block. Both hold raw text in other fields. */
function concludeThrown(error: Foreign): Conclusion {
  if (error?.name === 'OpenAIModerationError')
    return conclusionOf(fromOpenAIModeration(error.result))
  if (error?.name !== 'PIIDetectionError') return { verdict: 'error', error, stop: true }
  const { piiType, matches } = error
  return conclusionOf(
    block({ metadata: { entity_types: [piiType], counts: { [piiType]: matches.length } } }),
  )
}
