import { context } from '@opentelemetry/api'
import { type Conclusion, startRailSpan } from '../../telemetry/rail-span.js'
import { noOutcome, RailFault } from '../../verdict/fault.js'
import type { Message } from '../../verdict/messages.js'
import {
  block,
  FAILED_OUTCOME,
  isOutcome,
  type RailOutcome,
  type RailType,
} from '../../verdict/outcome.js'
import { type RailCallRecord, startTiming } from '../../verdict/record.js'
import { RailResult, returnValueOf } from '../../verdict/result.js'
import { Cancellation, withSignal } from '../cancellation.js'
import type { Exchange } from '../exchange.js'
import type { ConfiguredRail } from '../options.js'
import { PendingCheck } from '../pending-check.js'
import { assertUsableRewrite, rewritten, type Subject } from './targets.js'
import type { RailInput } from '../types.js'

/** Rails of one type at work on one conversation. */
export interface Pass {
  readonly exchange: Exchange
  readonly type: RailType
  /** Rewrites are made in this array. */
  readonly messages: Message[]
  /** Where the current turn begins. */
  readonly turn: number
  readonly cancellation: Cancellation
  readonly windowIndex?: number | undefined
  /** In a parallel run, no verdict counts until every rail has started. */
  readonly together?: boolean
}

/** On a rail's input while a log is kept: where a rail that calls a model notes the call. */
export const RECORD = Symbol.for('railtrace.record')
export type RecordedInput = RailInput & { [RECORD]?: Partial<RailCallRecord> | undefined }

/**
 * Runs one rail on one subject, and applies its verdict by the rail's policy. Returns
 * something only if the verdict is still to come.
 */
export function runRail(
  pass: Pass,
  rail: ConfiguredRail,
  subject: Subject,
): PendingCheck | undefined {
  const { exchange, type, messages } = pass
  const { text, toolCall, index } = subject
  const span = startRailSpan(
    {
      name: rail.name,
      type,
      mode: rail.mode,
      toolName: toolCall?.function.name,
      toolCallId: toolCall?.id ?? messages[index]?.tool_call_id ?? undefined,
      windowIndex: pass.windowIndex,
      messageIndex: subject.earlier ? index : undefined,
      content: text,
    },
    exchange.railContext,
  )
  const { conversationId, roundTripId, requestId } = span
  const timing = exchange.records && startTiming()
  const cancellation = new Cancellation()
  const input: RecordedInput = withSignal(
    { type, text, messages, toolCall, conversationId, roundTripId, requestId },
    cancellation,
  )
  if (timing) input[RECORD] = {}

  function end(conclusion: Conclusion): undefined {
    span.end(conclusion)
    if (!timing) return
    exchange.records?.push({
      flow: rail.name,
      railType: type,
      isSafe: conclusion.verdict !== 'block' && conclusion.verdict !== 'error',
      madeCall: false,
      actionName: 'check',
      requestId,
      ...input[RECORD],
      ...recordedEnding(conclusion),
      ...timing(),
    })
  }
  const onError = (error: unknown) => end(broke(pass, rail, subject, error))
  const onOutcome = (outcome: unknown) => {
    try {
      return end(apply(pass, rail, subject, outcome))
    } catch (error) {
      return onError(error)
    }
  }

  try {
    const returned = context.with(span.context, rail.source.check, rail.source, input)
    if (typeof (returned as Promise<unknown> | undefined)?.then !== 'function' && !pass.together)
      return onOutcome(returned)
    return new PendingCheck(returned, {
      timeoutMs: rail.timeoutMs,
      own: cancellation,
      outer: pass.cancellation,
      onOutcome,
      onError,
    })
  } catch (error) {
    return onError(error)
  }
}

function broke(pass: Pass, rail: ConfiguredRail, subject: Subject, error: unknown): Conclusion {
  if (pass.cancellation.cancelled) return { verdict: 'cancelled', error, stop: false }
  return {
    verdict: 'error',
    error,
    stop: rail.onError === 'block' && stop(pass, rail, subject, FAILED_OUTCOME),
  }
}

function apply(pass: Pass, rail: ConfiguredRail, subject: Subject, outcome: unknown): Conclusion {
  if (!isOutcome(outcome)) throw noOutcome()
  const verdict = outcome.decision
  if (verdict === 'transform') rewrite(pass, rail, subject, outcome.text as string)
  // Made anew, because `failed` is not for a rail to say.
  return {
    verdict,
    outcome,
    stop: verdict === 'block' && stop(pass, rail, subject, block(outcome)),
  }
}

function rewrite(
  { exchange, type, messages }: Pass,
  rail: ConfiguredRail,
  subject: Subject,
  text: string,
) {
  if (!rail.rewrites)
    throw new RailFault('RailOutcomeError', 'returned transform() without rewrites: true')
  if (text === subject.text) return
  assertUsableRewrite(type, text)
  if (rail.mode === 'monitor') return
  messages[subject.index] = rewritten(type, messages[subject.index] as Message, subject, text)
  exchange.modified = true
}

/** Stops the request, and says whether it was this rail that did. */
function stop(
  { exchange }: Pass,
  rail: ConfiguredRail,
  subject: Subject,
  outcome: RailOutcome,
): boolean {
  if (rail.mode === 'monitor' || exchange.blocked) return false
  exchange.blocked = RailResult.stoppedBy(rail.name, outcome)
  exchange.blockedIndex = subject.index
  return true
}

function recordedEnding(conclusion: Conclusion): Partial<RailCallRecord> {
  if ('outcome' in conclusion) return { returnValue: returnValueOf(conclusion.outcome) }
  const { verdict, error } = conclusion
  return verdict === 'error' ? { error, returnValue: returnValueOf(FAILED_OUTCOME) } : { error }
}
