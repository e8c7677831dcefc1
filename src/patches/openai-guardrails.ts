import { context, createContextKey } from '@opentelemetry/api'
import { currentContext } from '../context/manager.js'
import { getScope } from '../context/scope.js'
import { type GuardrailsResult, maskedText, readEvidence } from '../outcomes/openai-guardrails.js'
import { type CheckEnding, fromOutcome } from '../telemetry/check.js'
import { reportFault } from '../telemetry/errors.js'
import { observe } from '../telemetry/observe.js'
import { runToEnd } from '../telemetry/round-trip.js'
import { observeCheck } from '../telemetry/trace-rail.js'
import { allow, block, transform } from '../verdict/outcome.js'
import { reportToOuter } from './nested-check.js'
import { openObservedCall } from './observed-call.js'
import type { Hook, Library, Untyped } from './patch.js'

/** What the library will do with the results of the checks now running. */
interface Stage {
  readonly name: string | undefined
  readonly stopsOnTripwire: boolean
  readonly stopsOnCrash: boolean
}

const STAGE = createContextKey('railtrace.openai-guardrails.stage')
/** For checks that the application runs itself: what it does with the result is not known. */
const NO_STAGE: Stage = { name: undefined, stopsOnTripwire: false, stopsOnCrash: false }

export const openaiGuardrails = {
  name: '@openai/guardrails',
  versions: { from: '0.2.0', below: '1' },
  methods({ ConfiguredGuardrail, GuardrailsBaseClient, GuardrailsOpenAI }) {
    // The resource classes are not exported. This puts an instance of each on an empty object.
    const resources: Untyped = {}
    GuardrailsOpenAI.prototype.overrideResources.call(resources)
    return [
      [ConfiguredGuardrail.prototype, 'run', onCheck],
      [GuardrailsBaseClient.prototype, 'runStageGuardrails', onStage],
      [Object.getPrototypeOf(resources.chat.completions), 'create', onCreate],
      [Object.getPrototypeOf(resources.responses), 'create', onCreate],
    ]
  },
} as const satisfies Library

/** The output stage of a streamed reply runs as the stream is read. */
const onCreate: Hook = (call) => {
  const { span, context: ctx } = openObservedCall(currentContext())
  return runToEnd(span, ctx, call)
}

const onStage: Hook = (call, _client, [name, , , suppressTripwire, raiseErrors]) => {
  const stage: Stage = {
    name,
    stopsOnTripwire: !suppressTripwire,
    stopsOnCrash: Boolean(raiseErrors),
  }
  return context.with(currentContext().setValue(STAGE, stage), call)
}

const onCheck: Hook = (call, { definition }, [, text]) => {
  const ctx = currentContext()
  const stage = (ctx.getValue(STAGE) as Stage | undefined) ?? NO_STAGE
  const crashed = (error: unknown): CheckEnding => ({
    verdict: 'error',
    error,
    stop: stage.stopsOnCrash,
  })
  if (getScope(ctx).within === 'rail') {
    const report = (result: GuardrailsResult) => {
      try {
        reportToOuter(ctx, toEnding(result, stage))
      } catch (error) {
        reportFault(error)
      }
    }
    return observe(ctx, call, {
      onValue: report,
      onError: (error) => reportToOuter(ctx, crashed(error)),
    })
  }
  const type = stage.name === 'output' ? 'output' : 'input'
  const content = typeof text === 'string' ? text : undefined
  return observeCheck(
    { name: String(definition?.name), type, content, source: '@openai/guardrails' },
    ctx,
    call,
    (result) => toEnding(result, stage),
    crashed,
  )
}

function toEnding(
  result: GuardrailsResult,
  { name, stopsOnTripwire, stopsOnCrash }: Stage,
): CheckEnding {
  const stop = result.tripwireTriggered && stopsOnTripwire
  if (result.executionFailed)
    return { verdict: 'error', error: result.originalException, stop: stop || stopsOnCrash }
  const details = { metadata: readEvidence(result) }
  // The library applies a mask only before the call. In the other stages the finding goes through.
  const masked = name === 'pre_flight' && !stop ? maskedText(result) : undefined
  if (masked !== undefined) return fromOutcome(transform(masked, details))
  return fromOutcome(result.tripwireTriggered ? block(details) : allow(details), stop)
}
