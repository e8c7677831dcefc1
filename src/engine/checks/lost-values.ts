import type { Field } from '../../content/field.js'
import { startRailSpan } from '../../telemetry/rail-span.js'
import { Fault } from '../../verdict/fault.js'
import { FAILED_OUTCOME } from '../../verdict/outcome.js'
import { listRestoring } from '../engine.js'
import { findMaskingRail } from './plain-masks.js'
import type { Block, CheckScope } from './scope.js'

const LOST_TOKEN =
  'a tool call has a mask whose value is not known to this process, or that the model has changed'
const PLAIN_MASK = 'a tool call has a mask in the place of a value that was withheld from the model'

/** Fails a reply in which a tool would get a mask in the place of its value. */
export function findLostValue(scope: CheckScope, calls: readonly Field[]): Block | undefined {
  const vault = scope.restorer?.vault
  for (const { name, detection } of vault ? listRestoring(scope.engine) : []) {
    const field = calls.find(({ text }) =>
      vault?.hasLostToken(vault.restore(text), detection?.labels),
    )
    if (field) return fail(scope, name, field, LOST_TOKEN)
  }
  for (const field of calls) {
    const rail = findMaskingRail(scope, field.text)
    if (rail) return fail(scope, rail.name, field, PLAIN_MASK)
  }
  return undefined
}

function fail({ engine, parent }: CheckScope, name: string, field: Field, reason: string): Block {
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
    error: new Fault('RailOutcomeError', reason),
    stop: true,
  })
  return {
    rail: name,
    outcome: { ...FAILED_OUTCOME, reason },
    refusal: engine.refusal.failed,
    field,
  }
}
