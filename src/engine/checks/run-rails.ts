/** Runs the rails of one type, in their order, and returns what they decided. */
import type { Context } from '@opentelemetry/api'
import { JSON_STATE, type JsonState } from '../../content/json-text.js'
import type { Message } from '../../content/messages.js'
import type { RailCheck } from '../../telemetry/check.js'
import { startRailSpan } from '../../telemetry/rail-span.js'
import { follow } from '../../util/abort.js'
import { block, FAILED_OUTCOME, type RailOutcome, type RailType } from '../../verdict/outcome.js'
import { type RailCallRecord, startTiming } from '../../verdict/record.js'
import type { ConfiguredRail, Engine } from '../options.js'
import type { RailInput } from '../types.js'
import { HistorySpan } from './history-span.js'
import { RECORD, runCheck, toRecord } from './run-check.js'
import { applyRewrite, findTargets, type Target } from './targets.js'

/** What all the checks of one request share. */
export interface CheckScope {
  readonly engine: Engine
  readonly parent: Context
  readonly signal: AbortSignal
  readonly context: RailInput['context']
  readonly onRecord: ((record: RailCallRecord) => void) | undefined
}

export interface RailsJob {
  readonly type: RailType
  /** Where the current turn begins. */
  readonly turn?: number
  /** Default: the rails that rewrite, then the rest. */
  readonly only?: 'rewriting' | 'nonRewriting'
  /** Says of a message that it has been checked before. */
  readonly skip?: ((message: Message, index: number) => boolean) | undefined
  /** Each message's index in the caller's own list, if some were left out. */
  readonly positions?: readonly number[]
  readonly part?: RailCheck['part']
  readonly window?: { readonly index: number; readonly json: JsonState | null }
}

export interface Block {
  readonly rail: string
  readonly outcome: RailOutcome
  /** The message that was blocked. */
  readonly index: number
}

export interface RailsResult {
  readonly messages: readonly Message[]
  readonly modified: boolean
  readonly block?: Block | undefined
}

/** The result while it is being made. Rails that run together share one. */
interface Progress {
  readonly given: readonly Message[]
  messages: Message[]
  modified: boolean
  block: Block | undefined
}

/** An abort is thrown. So is an error of railtrace's own, so that nothing passes unchecked. */
export async function runRails(
  scope: CheckScope,
  messages: readonly Message[],
  job: RailsJob,
): Promise<RailsResult> {
  const rails = scope.engine.rails[job.type]
  const rewriting = job.only === 'nonRewriting' ? [] : rails.rewriting
  const rest = job.only === 'rewriting' ? [] : rails.nonRewriting
  const together = scope.engine.parallel && rest.length > 1
  const progress: Progress = {
    given: messages,
    messages: [...messages],
    modified: false,
    block: undefined,
  }
  for (const rail of together ? rewriting : [...rewriting, ...rest])
    if (!progress.block) await runRail(scope, job, rail, progress)

  if (together && !progress.block) {
    const group = new AbortController()
    const unfollow = follow(group, scope.signal)
    const runs = await Promise.allSettled(
      rest.map(async (rail) => {
        await runRail({ ...scope, signal: group.signal }, job, rail, progress)
        if (progress.block) group.abort()
      }),
    )
    unfollow()
    for (const run of runs) if (run.status === 'rejected') throw run.reason
  }
  if (!progress.block) scope.signal.throwIfAborted()
  return progress
}

async function runRail(scope: CheckScope, job: RailsJob, rail: ConfiguredRail, progress: Progress) {
  const { type, turn = 0 } = job
  const { messages } = progress
  const history = new HistorySpan(scope.parent)
  for (const target of findTargets(type, messages, rail.scope === 'history' ? 0 : turn)) {
    const { index, text, toolCall } = target
    if (progress.block || scope.signal.aborted) break
    if (job.skip?.(progress.given[index] as Message, index)) continue
    const check = describeCheck(job, rail, target, messages[index] as Message)
    if (!check.earlier) history.end()
    const span = check.earlier ? history.open(check) : startRailSpan(check, scope.parent)
    const { conversationId, roundTripId, requestId } = span
    const timing = scope.onRecord && startTiming()
    const record: Partial<RailCallRecord> | undefined = timing && {}
    const input = {
      type,
      text,
      messages,
      toolCall,
      conversationId,
      roundTripId,
      requestId,
      context: scope.context,
    }
    if (record) Object.assign(input, { [RECORD]: record })
    if (job.window) Object.assign(input, { [JSON_STATE]: job.window.json })
    const ran = await runCheck(rail, input, span.context, scope.signal)

    // Of rails that run together, only the first to block has stopped the request.
    const stop = ran.stop && !progress.block
    const ending = ran.stop ? { ...ran, stop: stop && job.part !== 'metadata' } : ran
    const outcome = 'outcome' in ran ? ran.outcome : undefined
    // Made anew, because `failed` is not for a rail to say.
    if (stop)
      progress.block = {
        rail: rail.name,
        outcome: outcome ? block(outcome) : FAILED_OUTCOME,
        index,
      }
    if (check.earlier) history.add(check, ending)
    else span.end(ending)
    scope.onRecord?.({
      ...{ flow: rail.name, railType: type, madeCall: false, actionName: 'check', requestId },
      ...record,
      ...toRecord(ran),
      ...timing?.(),
    })
    if (outcome?.decision === 'transform' && rail.mode === 'enforce' && outcome.text !== text) {
      messages[index] = applyRewrite(
        type,
        messages[index] as Message,
        target,
        outcome.text as string,
      )
      progress.modified = true
    }
  }
  history.end()
}

function describeCheck(
  job: RailsJob,
  { name, mode }: ConfiguredRail,
  target: Target,
  message: Message,
): RailCheck {
  const { type, turn = 0, positions } = job
  const { index, toolCall } = target
  const earlier = index < turn
  return {
    name,
    type,
    mode,
    byEngine: true,
    earlier,
    part: job.part,
    toolName: toolCall?.function.name,
    toolCallId: toolCall?.id ?? message.tool_call_id ?? undefined,
    windowIndex: job.window?.index,
    messageIndex: target.isFollowed ? (positions?.[index] ?? index) : undefined,
    startTime: earlier ? performance.now() : undefined,
    content: target.text,
  }
}
