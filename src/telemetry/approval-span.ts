/** The answer to a rail's question about a tool call. It belongs to the round trip that asked, whenever and wherever it comes. */
import type { Attributes, Context, Span } from '@opentelemetry/api'
import { openRoundTrip } from '../context/round-trip.js'
import { getScope } from '../context/scope.js'
import { truncate } from '../util/text.js'
import { APPROVAL_EVENT, ATTR, SPAN } from './names.js'
import { IdSpan, type SpanEnd } from './span.js'
import { emitEvent } from './verdicts.js'

export interface Approval {
  readonly toolCallId: string
  readonly toolName: string
  readonly isApproved: boolean
  /** Through what the answer came. */
  readonly by: 'onAsk' | 'ai-sdk' | 'langchain'
  /** Who answered, if `onAsk` has said. */
  readonly userId?: string | undefined
  /** A reading of `performance.now()` from when the question was put, if that was in this request. */
  readonly startTime?: number
}

export function recordApproval(approval: Approval, parent: Context, roundTripId: string): void {
  new ApprovalSpan(approval, openRoundTrip(parent, roundTripId)).end(approval)
}

class ApprovalSpan extends IdSpan<Approval> {
  readonly #attributes: Attributes

  constructor(
    { toolCallId, toolName, isApproved, by, userId, startTime }: Approval,
    parent: Context,
  ) {
    // A framework's answer arrives in a request of its own, so that request's user is who answered.
    const who = by === 'onAsk' ? userId : getScope(parent).userId
    const attributes = {
      // Without these, Langfuse and Phoenix take a span with a tool's name for a run of that tool.
      [ATTR.genAiOperation]: 'apply_guardrail',
      [ATTR.openInferenceKind]: 'GUARDRAIL',
      ...(who && { [ATTR.approvalUser]: truncate(who) }),
      [ATTR.approvalDecision]: isApproved ? 'approved' : 'denied',
      [ATTR.approvalBy]: by,
      [ATTR.toolCallId]: truncate(toolCallId),
      [ATTR.toolName]: truncate(toolName),
    }
    super({ name: SPAN.approval, attributes, startTime }, parent)
    this.#attributes = attributes
  }

  protected describe(_: Span, { isApproved }: Approval): SpanEnd {
    return { verdict: isApproved ? 'approved' : 'denied' }
  }

  protected report({ isApproved }: Approval): void {
    emitEvent(APPROVAL_EVENT, isApproved ? 'INFO' : 'WARN', this.context, () => this.#attributes)
  }
}
