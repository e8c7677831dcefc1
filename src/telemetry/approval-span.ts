/** The answer to a rail's question about a tool call. It belongs to the round trip that asked, whenever and wherever it comes. */
import type { Context, Span } from '@opentelemetry/api'
import { openRoundTrip } from '../context/round-trip.js'
import { truncate } from '../util/text.js'
import { ATTR, SPAN } from './names.js'
import { IdSpan, type SpanEnd } from './span.js'

export interface Approval {
  readonly toolCallId: string
  readonly toolName: string
  readonly isApproved: boolean
  /** Through what the answer came. */
  readonly by: 'onAsk' | 'ai-sdk' | 'langchain'
  /** A reading of `performance.now()` from when the question was put, if that was in this request. */
  readonly startTime?: number
}

export function recordApproval(approval: Approval, parent: Context, roundTripId: string): void {
  new ApprovalSpan(approval, openRoundTrip(parent, roundTripId)).end(approval)
}

class ApprovalSpan extends IdSpan<Approval> {
  constructor({ toolCallId, toolName, isApproved, by, startTime }: Approval, parent: Context) {
    const attributes = {
      [ATTR.approvalDecision]: isApproved ? 'approved' : 'denied',
      [ATTR.approvalBy]: by,
      [ATTR.toolCallId]: truncate(toolCallId),
      [ATTR.toolName]: truncate(toolName),
    }
    super({ name: SPAN.approval, attributes, startTime }, parent)
  }

  protected describe(_: Span, { isApproved }: Approval): SpanEnd {
    return { verdict: isApproved ? 'approved' : 'denied' }
  }

  protected report(): void {}
}
