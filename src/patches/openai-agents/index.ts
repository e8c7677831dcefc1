import { context, createContextKey } from '@opentelemetry/api'
import { currentContext } from '../../context/manager.js'
import { adoptThread } from '../../context/scope.js'
import { observe } from '../../telemetry/observe.js'
import { endingWith } from '../../telemetry/summary-span.js'
import { findProperty, peek } from '../../util/peek.js'
import { info } from '../../util/terminal.js'
import { openObservedCall } from '../observed-call.js'
import type { Hook, Library, Untyped } from '../patch.js'
import { UNREAD, type UnreadVerdicts } from './checks.js'
import { RunGuardrails } from './run-guardrails.js'

const RUN = createContextKey('railtrace.openai-agents.run')

export const openaiAgents = {
  name: '@openai/agents',
  module: '@openai/agents-core',
  versions: { from: '0.1.11', below: '1' },
  methods: ({ Runner, Agent }) => [
    [Runner.prototype, 'run', onRun],
    // Called on every turn, for whichever agent has been handed the run.
    [Agent.prototype, 'getAllTools', onTools],
  ],
} as const satisfies Library

const onRun: Hook = (call, runner, [agent, input, options]) => {
  // `input` is a saved state when a run resumes.
  const thread =
    peek(options, 'conversationId') ??
    peek(input, '_conversationId') ??
    readSessionId(peek(options, 'session')) ??
    peek(runner, 'config', 'groupId')
  const guardrails = new RunGuardrails()
  guardrails.hold('run', runner.inputGuardrailDefs, runner.outputGuardrailDefs)
  holdAgent(guardrails, peek(input, '_currentAgent') ?? agent)

  const trip = openObservedCall(adoptThread(currentContext(), thread, "the run's conversation"))
  const unread: UnreadVerdicts = []
  const release = (error?: unknown) => {
    guardrails.release()
    for (const settle of unread.splice(0)) settle(error)
  }
  const end = () => {
    release()
    trip.span?.end({})
  }
  const onError = (error: unknown) => {
    release(error)
    trip.span?.end(endingWith(error))
  }
  // A streamed run returns at once, and goes on until `completed`.
  const onValue = (result: Untyped) =>
    peek(options, 'stream') ? void Promise.resolve(result?.completed).then(end, onError) : end()
  const ctx = trip.context.setValue(RUN, guardrails).setValue(UNREAD, unread)
  return observe(ctx, call, { onValue, onError })
}

const onTools: Hook = (call, agent) => {
  const ctx = context.active()
  const guardrails = ctx.getValue(RUN) as RunGuardrails | undefined
  if (!guardrails) return call()
  holdAgent(guardrails, agent)
  return observe(ctx, call, { onValue: (tools) => holdTools(guardrails, tools), onError() {} })
}

function holdAgent(guardrails: RunGuardrails, agent: unknown): void {
  guardrails.hold('execute', peek(agent, 'inputGuardrails'), peek(agent, 'outputGuardrails'))
  // A resumed run starts its approved tools before it lists any.
  holdTools(guardrails, peek(agent, 'tools'))
}

function holdTools(guardrails: RunGuardrails, tools: unknown): void {
  for (const tool of [tools].flat())
    guardrails.hold('run', peek(tool, 'inputGuardrails'), peek(tool, 'outputGuardrails'))
}

/** Never by `getSessionId`, which may count its calls, create a conversation, or not answer. */
function readSessionId(session: Untyped): unknown {
  if (!session) return undefined
  // The SDK's own class has a getter for a private field.
  const isSdks = peek(session, 'constructor', 'name') === 'OpenAIConversationsSession'
  if (!findProperty(session, 'sessionId'))
    info('a session has no sessionId field: name its conversation with withConversation')
  return isSdks ? session.sessionId : peek(session, 'sessionId')
}
