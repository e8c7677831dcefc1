import { context } from '@opentelemetry/api'
import { currentContext } from '../../context/manager.js'
import { adoptThread, getScope } from '../../context/scope.js'
import { whenAbandoned } from '../../telemetry/abandoned.js'
import { observe } from '../../telemetry/observe.js'
import { endingWith } from '../../telemetry/summary-span.js'
import { fromError } from '../../telemetry/trace-rail.js'
import { peek } from '../../util/peek.js'
import { Fault } from '../../verdict/fault.js'
import { reportToOuter } from '../nested-check.js'
import { type Hook, ifPresent, type Library, type Untyped } from '../patch.js'
import { AgentRun, RUN } from './agent-run.js'
import { watchProcessor } from './processors.js'

export const mastra = {
  name: '@mastra/core',
  module: '@mastra/core/agent',
  versions: { from: '1.0.0', below: '2' },
  methods: ({ Agent }) => [
    [Agent.prototype, 'combineProcessorsIntoWorkflow', onProcessors],
    [Agent.prototype, 'generate', hookRun(false)],
    [Agent.prototype, 'resumeGenerate', hookRun(false)],
    [Agent.prototype, 'stream', hookRun(true)],
    [Agent.prototype, 'resumeStream', hookRun(true)],
    ...ifPresent(Agent.prototype, 'generateLegacy', onOwnAgent(true)),
    ...ifPresent(Agent.prototype, 'getModel', onOwnAgent(false)),
  ],
} as const satisfies Library

function hookRun(streams: boolean): Hook {
  return (call, agent, args) => {
    const [, options] = args
    const parent = currentContext()
    if (getScope(parent).within === 'rail') return onOwnAgent(!streams)(call, agent, args)
    const thread = peek(options, 'memory', 'thread')
    const run = new AgentRun(adoptThread(parent, peek(thread, 'id') ?? thread))
    const onError = (error: unknown) => run.end(endingWith(error))
    const finish = ({ tripwire, error }: Untyped) =>
      run.end(error ? endingWith(error) : {}, tripwire)
    function onValue(result: Untyped): unknown {
      if (!streams) return finish(result)
      const finished = whenAbandoned(result, onError)
      // Resolves when the application has read the stream, and reads none of it.
      Promise.resolve(result._waitUntilFinished?.())
        .then(() => finish(result), onError)
        .finally(finished)
    }
    return observe(run.inModel.setValue(RUN, run), call, { onValue, onError })
  }
}

/** A guardrail's own agent is part of its check, and its failure is the check's. */
function onOwnAgent(mayAskForObject: boolean): Hook {
  return (call, _agent, [, options]) => {
    const ctx = context.active()
    if (getScope(ctx).within !== 'rail' || !ctx.getValue(RUN)) return call()
    const onError = (error: unknown) => reportToOuter(ctx, fromError(error, false))
    function onValue(result: unknown): void {
      const asked =
        mayAskForObject && (peek(options, 'structuredOutput') ?? peek(options, 'output'))
      if (!asked || (result as Untyped)?.object) return
      onError(peek(result, 'error') ?? new Fault('RailOutcomeError', 'its model gave no answer'))
    }
    return observe(ctx.deleteValue(RUN), call, { onValue, onError })
  }
}

const onProcessors: Hook = (call, _agent, args) => {
  const run = context.active().getValue(RUN) as AgentRun | undefined
  if (run) args[0] = args[0].map((processor: Untyped) => watchProcessor(processor, run))
  return call()
}
