/**
 * Puts rails' questions to a person, in the shape of LangChain's human-in-the-loop middleware. They are
 * kept in the graph's state, since a rail that ran again after a resume might no longer ask.
 */
import { AIMessage, type ToolCall } from '@langchain/core/messages'
import { getConfig, interrupt } from '@langchain/langgraph'
import { currentContext } from '../../context/manager.js'
import { adoptThread } from '../../context/scope.js'
import { resumeTrace } from '../../context/traceparent.js'
import { acceptId } from '../../context/valid-id.js'
import type { Engine } from '../../engine/engine.js'
import type { GuardedCall } from '../../engine/guarded-call.js'
import { recordApproval } from '../../telemetry/approval-span.js'
import { digest } from '../../util/digest.js'
import { type Json, toList } from '../../util/json.js'
import type { Saved, State } from './state.js'

export interface Asked {
  readonly id: string
  readonly asks: GuardedCall['questions'][number]['asks']
  readonly grants?: readonly string[] | undefined
  /** `call` is a digest of what the person saw. */
  readonly answer?: { readonly call: string; readonly denial?: string | undefined } | undefined
}

export const DENIED = 'A person did not approve this call, so it did not run. Do not try it again.'

export function canAsk({ onAsk }: Engine): boolean {
  return onAsk !== undefined || Boolean(getConfig()?.configurable?.__pregel_checkpointer)
}

export function listAsked({ _railtraceAsked }: Saved): Asked[] {
  return JSON.parse(_railtraceAsked || '[]')
}

/** Replaces the questions about the reply before. */
export function saveAsked(before: Saved, { questions }: GuardedCall): Saved {
  const asked: Asked[] = questions.map(({ toolCall, asks, grants }) => ({
    id: toolCall.id,
    asks,
    grants,
  }))
  return asked.length + listAsked(before).length > 0
    ? { _railtraceAsked: JSON.stringify(asked) }
    : {}
}

export function describeCall({ name, args }: ToolCall): string {
  return digest(JSON.stringify([name, args]))
}

/** An `afterModel` hook: asks about all the calls of the reply at once. */
export function askAboutReply(state: State): Saved | undefined {
  const all = listAsked(state)
  const calls =
    state.messages.findLast((message) => AIMessage.isInstance(message))?.tool_calls ?? []
  const open = calls.flatMap((call) => {
    const asked = all.find(({ id, answer }) => id === (call.id ?? '') && !answer)
    return asked ? { call, asked } : []
  })
  if (open.length === 0) return undefined
  const answered = askPerson(state, open)
  return {
    _railtraceAsked: JSON.stringify(
      all.map((asked) => answered.find(({ id }) => id === asked.id) ?? asked),
    ),
  }
}

/** Interrupts the run. When that is resumed, it records the answers and returns them. */
export function askPerson(
  state: Saved,
  open: readonly { call: ToolCall; asked: Asked }[],
): Asked[] {
  const resumed: Json = interrupt({
    actionRequests: open.map(({ call: { name, args }, asked }) => ({
      name,
      args,
      description: asked.asks.map(({ reason }) => reason).join('; '),
    })),
    reviewConfigs: open.map(({ call }) => ({
      actionName: call.name,
      allowedDecisions: ['approve', 'reject'],
    })),
  })
  const decisions = toList(resumed?.decisions)
  if (
    decisions.length !== open.length ||
    decisions.some((each) => !/^(?:approve|reject)$/.test(each?.type))
  )
    throw new TypeError(
      `railtrace: resume with { decisions }, which has ${open.length} of { type: 'approve' } or { type: 'reject' }`,
    )
  const parent = resumeTrace(
    adoptThread(currentContext(), getConfig()?.configurable?.thread_id),
    state._railtraceSpan,
  )
  const roundTripId = acceptId(state._railtraceRoundTrip, "the graph's state")
  return open.map(({ call, asked }, at) => {
    const { type, message } = decisions[at]
    const isApproved = type === 'approve'
    if (roundTripId)
      recordApproval(
        { toolCallId: asked.id, toolName: call.name, isApproved, by: 'langchain' },
        parent,
        roundTripId,
      )
    return {
      ...asked,
      answer: {
        call: describeCall(call),
        denial: isApproved ? undefined : String(message || DENIED),
      },
    }
  })
}
