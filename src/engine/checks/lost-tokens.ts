import type { Field } from '../../content/field.js'
import { startRailSpan } from '../../telemetry/rail-span.js'
import { Fault } from '../../verdict/fault.js'
import { FAILED_OUTCOME } from '../../verdict/outcome.js'
import { listRestoring } from '../engine.js'
import type { Block, CheckScope } from './scope.js'

const REASON =
  'a tool call has a mask whose value is not known to this process, or that the model has changed'

/** Fails a reply in which a tool would get a token in the place of its value. */
export function findLostToken(
  { engine, parent, restorer }: CheckScope,
  calls: readonly Field[],
): Block | undefined {
  const vault = restorer?.vault
  for (const { name, detection } of vault ? listRestoring(engine) : []) {
    const field = calls.find(({ text }) =>
      vault?.hasLostToken(vault.restore(text), detection?.labels),
    )
    if (!field) continue
    const { id: toolCallId, function: called } = field.toolCall ?? {}
    const check = {
      name,
      type: 'tool_call',
      byEngine: true,
      toolName: called?.name,
      toolCallId,
    } as const
    startRailSpan(check, parent).end({
      verdict: 'error',
      error: new Fault('RailOutcomeError', REASON),
      stop: true,
    })
    return {
      rail: name,
      outcome: { ...FAILED_OUTCOME, reason: REASON },
      refusal: engine.refusal.failed,
      field,
    }
  }
  return undefined
}
