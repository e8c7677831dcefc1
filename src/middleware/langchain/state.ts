/** What railtrace keeps in a graph's state. Checkpoints hold these keys: never rename one. */
import { randomUUID } from 'node:crypto'
import type { BaseMessage } from '@langchain/core/messages'
import * as langgraph from '@langchain/langgraph'
import type { Context } from '@opentelemetry/api'
import { z } from 'zod'
import { toTraceparent } from '../../context/traceparent.js'
import type { RailsBlockedError } from '../../engine/errors.js'

export interface Saved {
  /** The round trip of the model call that asked for the pending tools. */
  _railtraceRoundTrip?: string | undefined
  /** That call's span, as a W3C `traceparent`. */
  _railtraceSpan?: string | undefined
  /** As JSON, the block that `onBlock: 'throw'` has still to throw, and the ID of its refusal. */
  _railtraceBlock?: string | undefined
  /** As JSON, what rails asked about the pending tool calls, and the answers so far. */
  _railtraceAsked?: string | undefined
}

export type State = Saved & { messages: BaseMessage[] }

export function createStateSchema(more: object) {
  // With a reducer, since two middlewares, or a retry, may write a key in the same step.
  const latest = () =>
    new langgraph.ReducedValue(z.string().optional(), {
      reducer: (_: string | undefined, next: string | undefined) => next,
    })
  return new langgraph.StateSchema({
    _railtraceRoundTrip: latest(),
    _railtraceSpan: latest(),
    _railtraceBlock: latest(),
    _railtraceAsked: latest(),
    ...more,
  })
}

/** Gives `refusal`, a new message of railtrace's, an ID if it has none. */
export function saveBlock(block: object, refusal: BaseMessage): Saved {
  if (!refusal.id) refusal._updateId(randomUUID())
  return { _railtraceBlock: JSON.stringify({ ...block, messageId: refusal.id }) }
}

/** The saved block, if its refusal is among `messages`. */
export function findPendingBlock({ _railtraceBlock }: Saved, messages: readonly BaseMessage[]) {
  const block = _railtraceBlock && JSON.parse(_railtraceBlock)
  return block && messages.some(({ id }) => id === block.messageId)
    ? (block as RailsBlockedError)
    : undefined
}

export function saveRoundTrip({
  roundTripId,
  context,
}: {
  roundTripId: string
  context: Context
}): Saved {
  return { _railtraceRoundTrip: roundTripId, _railtraceSpan: toTraceparent(context) }
}
