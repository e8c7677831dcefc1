/** Runs the rails of one type, in their order, and returns what they decided. */
import type { Context } from '@opentelemetry/api'
import type { Field } from '../../content/field.js'
import type { JsonState } from '../../content/json-text.js'
import type { Message } from '../../content/messages.js'
import type { Vault } from '../../content/vault.js'
import { isCaptured, type RailCheck } from '../../telemetry/check.js'
import { HistorySpan } from '../../telemetry/history-span.js'
import { startRailSpan } from '../../telemetry/rail-span.js'
import { follow, Stop } from '../../util/abort.js'
import { block, FAILED_OUTCOME, type RailOutcome, type RailType } from '../../verdict/outcome.js'
import { type RailCallRecord, startTiming } from '../../verdict/record.js'
import type { Engine } from '../engine.js'
import type { ConfiguredRail } from '../rail-groups.js'
import type { RailInput } from '../types.js'
import { toCaptured } from './capture.js'
import { type MaskedOutcome, withDetails } from './details.js'
import { runCheck, toRecord } from './run-check.js'

/** What all the checks of one request share. */
export interface CheckScope {
  readonly engine: Engine
  readonly parent: Context
  readonly stop: Stop
  readonly context: RailInput['context']
  readonly onRecord: ((record: RailCallRecord) => void) | undefined
  /** Starts a monitor's work, and does not wait for it. */
  watch(rail: ConfiguredRail, type: RailType, work: () => Promise<void>): void
}

export interface RailsJob {
  readonly type: RailType
  readonly messages: readonly Message[]
  /** The fields that a rail checks. */
  select(rail: ConfiguredRail): readonly Field[]
  /** Where a field stands in the conversation. */
  locate?(field: Field): Pick<RailCheck, 'earlier' | 'messageIndex'>
  /** Default: the rails that rewrite, then the rest. */
  readonly only?: 'rewriting' | 'nonRewriting' | undefined
  readonly part?: RailCheck['part']
  readonly vault?: Vault | undefined
  readonly window?: { readonly index: number; readonly json: JsonState | null } | undefined
}

export interface Block {
  readonly rail: string
  readonly outcome: RailOutcome
  /** What to answer with. */
  readonly refusal: string
  readonly field: Field
}

export interface RailsResult {
  modified: boolean
  block?: Block | undefined
}

/** An abort is thrown. So is an error of railtrace's own, so that nothing passes unchecked. */
export async function runRails(scope: CheckScope, job: RailsJob): Promise<RailsResult> {
  const { all, nonRewriting } = scope.engine.rails[job.type]
  const result: RailsResult = { modified: false, block: undefined }
  const together: ConfiguredRail[] = []
  for (const rail of job.only === 'nonRewriting' ? nonRewriting : all) {
    if (!rail.rewrites && job.only === 'rewriting' && !result.block) break
    if (rail.mode === 'monitor') {
      scope.watch(rail, job.type, async () => {
        const fields = job.select(rail).map((field) => field.snapshot())
        const own = { ...job, messages: job.messages.slice(), select: () => fields }
        await runRail(scope, own, rail, { modified: false })
      })
    } else if (result.block) continue
    else if (scope.engine.parallel && !rail.rewrites) together.push(rail)
    else await runRail(scope, job, rail, result, scope.stop)
  }

  if (together.length > 0) {
    const group = new Stop()
    const unfollow = follow(group, scope.stop)
    const runs = await Promise.allSettled(
      together.map(async (rail) => {
        await runRail(scope, job, rail, result, group)
        if (result.block) group.abort()
      }),
    )
    unfollow()
    for (const run of runs) if (run.status === 'rejected') throw run.reason
  }
  if (!result.block) scope.stop.throwIfAborted()
  return result
}

/** Rails that run together share one `result`. A monitor has no `signal`: it goes on whatever becomes of the request. */
async function runRail(
  scope: CheckScope,
  job: RailsJob,
  rail: ConfiguredRail,
  result: RailsResult,
  signal?: Stop,
) {
  const { type, messages } = job
  const enforces = rail.mode === 'enforce'
  let history: HistorySpan | undefined
  for (const field of job.select(rail)) {
    if (result.block || signal?.aborted) break
    const { text, original, masks, toolCall } = field
    const check = describeCheck(job, rail, field)
    if (!check.earlier) history?.end()
    const span = check.earlier
      ? (history ??= new HistorySpan(scope.parent)).open(check)
      : startRailSpan(check, scope.parent)
    const { conversationId, roundTripId, requestId } = span
    const { context } = scope
    const input = {
      type,
      text,
      messages,
      toolCall,
      context,
      conversationId,
      roundTripId,
      requestId,
    }
    const timing = scope.onRecord && startTiming()
    const [record, json, vault] = [timing && {}, job.window?.json, enforces ? job.vault : undefined]
    const details =
      (rail.detection || record) &&
      withDetails(span.context, { text, original, masks, json, vault, record })
    const ran = await runCheck(rail, input, details?.context ?? span.context, signal)
    details?.clear()
    if (isCaptured(rail.capture, ran.verdict))
      check.content = await toCaptured(scope.engine, type, rail, text).catch(() => undefined)

    // Of rails that run together, only the first to block has stopped the request.
    const stop = ran.stop && !result.block
    const ending = ran.stop ? { ...ran, stop: stop && job.part !== 'metadata' } : ran
    const outcome: MaskedOutcome | undefined = 'outcome' in ran ? ran.outcome : undefined
    if (stop)
      result.block = {
        rail: rail.name,
        // Copy the outcome, so that a rail cannot mark its own block as a failure.
        outcome: outcome ? block(outcome) : FAILED_OUTCOME,
        refusal: scope.engine.refusal[outcome ? 'blocked' : 'failed'],
        field,
      }
    if (check.earlier) history?.add(check, ending)
    else span.end(ending)
    scope.onRecord?.({
      ...{ flow: rail.name, railType: type, madeCall: false, actionName: 'check', requestId },
      ...record,
      ...toRecord(ran),
      ...timing?.(),
    })
    if (enforces && outcome?.decision === 'transform' && outcome.text !== text) {
      const { masked } = outcome
      field.set(outcome.text as string, masked?.text === outcome.text ? masked?.masks : undefined)
      result.modified = true
    }
  }
  history?.end()
}

function describeCheck(
  job: RailsJob,
  { name, mode, version, capture }: ConfiguredRail,
  field: Field,
): RailCheck {
  const { index = -1, toolCall, text } = field
  const { earlier, messageIndex } = job.locate?.(field) ?? {}
  return {
    name,
    type: job.type,
    mode,
    version,
    capture,
    byEngine: true,
    earlier,
    part: field.kind === 'beside' ? 'metadata' : job.part,
    toolName: toolCall?.function.name,
    toolCallId: toolCall?.id ?? job.messages[index]?.tool_call_id ?? undefined,
    windowIndex: job.window?.index,
    messageIndex,
    startTime: earlier ? performance.now() : undefined,
    content: text,
    given: text,
  }
}
