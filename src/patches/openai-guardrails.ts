import { context, createContextKey } from '@opentelemetry/api'
import { bindStream } from '../context/bind-stream.js'
import { currentContext } from '../context/manager.js'
import { scopeOf } from '../context/scope.js'
import { reportFault } from '../telemetry/errors.js'
import { observe } from '../telemetry/observe.js'
import type { Conclusion } from '../telemetry/rail-span.js'
import { conclusionOf, observeCheck } from '../telemetry/trace-rail.js'
import { allow, block, transform } from '../verdict/outcome.js'
import { type ForeignCall, openForeignCall } from './observed-call.js'
import { reportToOuter } from './nested-check.js'
import { type Foreign, type Hook, type Library, patch } from './patch.js'
import { evidenceOf, type GuardrailsResult, maskedText } from '../outcomes/openai-guardrails.js'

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
  sites({ ConfiguredGuardrail, GuardrailsBaseClient, GuardrailsOpenAI }) {
    // The resource classes are not exported. This puts an instance of each on an empty object.
    const resources: Foreign = {}
    GuardrailsOpenAI.prototype.overrideResources.call(resources)
    return [
      [ConfiguredGuardrail.prototype, 'run', onCheck],
      [GuardrailsBaseClient.prototype, 'runStageGuardrails', onStage],
      [Object.getPrototypeOf(resources.chat.completions), 'create', onCreate],
      [Object.getPrototypeOf(resources.responses), 'create', onCreate],
    ]
  },
} as const satisfies Library

const onCreate: Hook = (call) => {
  const trip = openForeignCall(currentContext())
  const onReply = (reply: Foreign) => {
    if (typeof reply?.next === 'function') followStream(reply, trip)
    else trip.end()
  }
  return observe(trip.context, call, { onValue: onReply, onError: trip.fail })
}

/** Ends the round trip of a stream that was dropped before its end. */
const dropped = new FinalizationRegistry<() => void>((end) => end())

/** The output stage runs as the stream is read. */
function followStream(stream: AsyncGenerator, trip: ForeignCall): void {
  const onStep: Hook = (call) =>
    observe(context.active(), call, {
      onValue: ({ done }) => void (done && trip.end()),
      onError: trip.fail,
    })
  for (const method of ['next', 'return', 'throw']) patch([stream, method, onStep])
  context.with(trip.context, bindStream, undefined, stream)
  dropped.register(stream, trip.end)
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
  const crashed = (error: unknown): Conclusion => ({
    verdict: 'error',
    error,
    stop: stage.stopsOnCrash,
  })
  if (scopeOf(ctx).inside === 'rail') {
    const report = (result: GuardrailsResult) => {
      try {
        reportToOuter(ctx, conclude(result, stage))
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
    { name: String(definition?.name), type, content },
    ctx,
    call,
    (result) => conclude(result, stage),
    crashed,
  )
}

function conclude(
  result: GuardrailsResult,
  { name, stopsOnTripwire, stopsOnCrash }: Stage,
): Conclusion {
  const stop = result.tripwireTriggered && stopsOnTripwire
  if (result.executionFailed)
    return { verdict: 'error', error: result.originalException, stop: stop || stopsOnCrash }
  const details = { metadata: evidenceOf(result) }
  // The library applies a mask only before the call. In the other stages the finding goes through.
  const masked = name === 'pre_flight' && !stop ? maskedText(result) : undefined
  if (masked !== undefined) return conclusionOf(transform(masked, details))
  return conclusionOf(result.tripwireTriggered ? block(details) : allow(details), stop)
}
