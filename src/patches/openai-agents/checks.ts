/** One agent, runner or tool guardrail as a rail span. */
import { createContextKey } from '@opentelemetry/api'
import { currentContext } from '../../context/manager.js'
import { getScope } from '../../context/scope.js'
import { type CheckEnding, fromOutcome, type RailCheck } from '../../telemetry/check.js'
import { observe } from '../../telemetry/observe.js'
import { startRailSpan } from '../../telemetry/rail-span.js'
import { settings } from '../../telemetry/settings.js'
import { fromError } from '../../telemetry/trace-rail.js'
import { findProperty, peek } from '../../util/peek.js'
import { Fault } from '../../verdict/fault.js'
import { allow, block } from '../../verdict/outcome.js'
import { type Inner, listenForInner } from '../nested-check.js'
import type { Hook, Untyped } from '../patch.js'

/**
 * On a run's context: the checks whose tripwire is a getter, which railtrace may not read. Their verdicts are
 * taken from how the run ends.
 */
export const UNREAD = createContextKey('railtrace.openai-agents.unread')
export type UnreadVerdicts = ((error: unknown) => void)[]

/** The SDK calls a guardrail without its object, so the name is fixed here. */
export function hookFor(name: unknown): Hook {
  return (call, _self, [args]) => {
    const ctx = currentContext()
    // A runner's definition calls its guardrail, which may be hooked as an agent's too.
    if (getScope(ctx).within === 'rail') return call()
    const inner: Inner = {}
    const check = { name: String(name), source: '@openai/agents', ...describeTarget(Object(args)) }
    const span = startRailSpan(check, listenForInner(ctx, inner))

    function onValue(returned: unknown): void {
      // A runner's definition returns the guardrail's result as `output`.
      const result = peek(returned, 'guardrail') ? peek(returned, 'output') : returned
      const outputInfo = peek(result, 'outputInfo')
      const isGetter = (key: string) => findProperty(result, key)?.get !== undefined
      if (isGetter('behavior') || Object(result) !== result) {
        const error = new Fault('RailOutcomeError', 'its verdict is no plain field')
        span.end({ verdict: 'error', error, stop: false })
      } else if (isGetter('tripwireTriggered')) {
        const endTime = performance.now()
        const unread = ctx.getValue(UNREAD) as UnreadVerdicts | undefined
        unread?.push((error) => {
          const tripped = peek(error, 'result', 'guardrail')
          const blocked = peek(tripped, 'name') === name && peek(tripped, 'type') === check.type
          span.end(toEnding(blocked, outputInfo, inner), endTime)
        })
      } else {
        const blocked =
          Boolean(peek(result, 'tripwireTriggered')) ||
          ['rejectContent', 'throwException'].includes(peek(result, 'behavior', 'type') as string)
        span.end(toEnding(blocked, outputInfo, inner))
      }
    }
    return observe(span.context, call, {
      onValue,
      onError: (error) => span.end(fromError(error)),
    })
  }
}

/** By the arguments, since one object can serve as an input and an output guardrail. */
function describeTarget(args: Untyped): Omit<RailCheck, 'name'> {
  const { toolCall } = args
  const text = (value: unknown) => (typeof value === 'string' ? value : undefined)
  if (!toolCall) {
    return 'agentOutput' in args
      ? { type: 'output', content: text(args.agentOutput) }
      : { type: 'input', content: text(args.input) }
  }
  const tool = { toolName: toolCall.name, toolCallId: toolCall.callId }
  return 'output' in args
    ? { ...tool, type: 'tool_result', content: text(args.output) }
    : { ...tool, type: 'tool_call', content: text(toolCall.arguments) }
}

function toEnding(blocked: boolean, outputInfo: unknown, { ending }: Inner): CheckEnding {
  if (ending?.verdict === 'error') return { ...ending, stop: blocked }
  const metadata =
    ending && 'outcome' in ending ? ending.outcome.metadata : readEvidence(outputInfo)
  return fromOutcome(blocked ? block({ metadata }) : allow({ metadata }))
}

/** `outputInfo` is free-form, and guardrails often put the text or a model's reasoning in it. */
function readEvidence(outputInfo: unknown): Record<string, unknown> {
  const isRecord = typeof outputInfo === 'object' && !Array.isArray(outputInfo)
  const { captureContent, outputInfoKeys = [] } = settings()
  const isNumeric = (value: unknown) => typeof value === 'number' || typeof value === 'boolean'
  const keep = (from: object, prefix: string, depth: number): Record<string, unknown> =>
    Object.fromEntries(
      Object.keys(from).flatMap((key): [string, unknown][] => {
        const value = peek(from, key)
        if (captureContent || outputInfoKeys.includes(prefix + key)) return [[key, value]]
        // A key that is no identifier may be a match, as in a table of counts.
        if (!/^[a-z_][a-z_/ -]{0,39}\d{0,2}$/i.test(key)) return []
        if ([value].flat().every(isNumeric)) return [[key, value]]
        return typeof value === 'object' && value && depth < 3
          ? [[key, keep(value, `${prefix}${key}.`, depth + 1)]]
          : []
      }),
    )
  try {
    return keep(isRecord ? Object(outputInfo) : { outputInfo }, '', 1)
  } catch {
    // A proxy's trap threw. Evidence is worth less than the application's result.
    return {}
  }
}
