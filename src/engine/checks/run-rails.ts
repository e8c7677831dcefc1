/** Runs the rails of one type, in their order, and returns what they decided. */
import type { Context } from '@opentelemetry/api'
import type { JsonState } from '../../content/json-text.js'
import type { Message } from '../../content/messages.js'
import { applyRewrite, findTargets, hasRole, type Target } from '../../content/targets.js'
import type { Vault } from '../../content/vault.js'
import { isCaptured, type RailCheck } from '../../telemetry/check.js'
import { HistorySpan } from '../../telemetry/history-span.js'
import { startRailSpan } from '../../telemetry/rail-span.js'
import { follow, Stop } from '../../util/abort.js'
import { block, FAILED_OUTCOME, type RailOutcome, type RailType } from '../../verdict/outcome.js'
import { type RailCallRecord, startTiming } from '../../verdict/record.js'
import type { MaskedOutcome, Origin } from '../detectors.js'
import type { Engine } from '../engine.js'
import type { ConfiguredRail } from '../rail-groups.js'
import type { RailInput } from '../types.js'
import { toCaptured } from './capture.js'
import { type CheckInput, runCheck, toRecord } from './run-check.js'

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
  /** Where the current turn begins. */
  readonly turn?: number
  /** Default: the rails that rewrite, then the rest. */
  readonly only?: 'rewriting' | 'nonRewriting' | undefined
  /** Says of a message that it has been checked before. */
  readonly skip?: ((message: Message, index: number) => boolean) | undefined
  /** Each message's index in the caller's own list, if some were left out. */
  readonly positions?: readonly number[]
  readonly part?: RailCheck['part']
  /** Runs this rail alone. */
  readonly rail?: ConfiguredRail | undefined
  readonly vault?: Vault | undefined
  readonly window?: { readonly index: number; readonly json: JsonState | null }
}

export interface Block {
  readonly rail: string
  readonly outcome: RailOutcome
  /** What to answer with. */
  readonly refusal: string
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
  /** Of each text that has been rewritten. */
  origins: Map<string, Origin> | undefined
  modified: boolean
  block: Block | undefined
}

/** A name such as `alice` or `report.pdf`. A rail that judges what a user says has nothing to judge in it. */
const PLAIN_NAMES = /^(?:[\p{L}_]{1,32}\d{0,4}(?:\.\w{1,5})?(?:\n|$))+$/u

/** An abort is thrown. So is an error of railtrace's own, so that nothing passes unchecked. */
export async function runRails(
  scope: CheckScope,
  messages: readonly Message[],
  job: RailsJob,
): Promise<RailsResult> {
  const { all, nonRewriting } = scope.engine.rails[job.type]
  const progress = begin(messages)
  const together: ConfiguredRail[] = []
  for (const rail of job.only === 'nonRewriting' ? nonRewriting : all) {
    if (!rail.rewrites && job.only === 'rewriting' && !progress.block) break
    if (job.rail && job.rail !== rail) continue
    if (rail.mode === 'monitor') {
      const own = {
        ...begin(progress.messages),
        given: messages,
        origins: new Map(progress.origins),
      }
      scope.watch(rail, job.type, () => runRail(scope, job, rail, own))
    } else if (progress.block) continue
    else if (scope.engine.parallel && !rail.rewrites) together.push(rail)
    else await runRail(scope, job, rail, progress, scope.stop)
  }

  if (together.length > 0) {
    const group = new Stop()
    const unfollow = follow(group, scope.stop)
    const runs = await Promise.allSettled(
      together.map(async (rail) => {
        await runRail(scope, job, rail, progress, group)
        if (progress.block) group.abort()
      }),
    )
    unfollow()
    for (const run of runs) if (run.status === 'rejected') throw run.reason
  }
  if (!progress.block) scope.stop.throwIfAborted()
  return progress
}

function begin(given: readonly Message[]): Progress {
  return { given, messages: given.slice(), origins: undefined, modified: false, block: undefined }
}

/** A monitor has no `signal`: it goes on whatever becomes of the request. */
async function runRail(
  scope: CheckScope,
  job: RailsJob,
  rail: ConfiguredRail,
  progress: Progress,
  signal?: Stop,
) {
  const { type, turn = 0 } = job
  const { messages } = progress
  let history: HistorySpan | undefined
  for (const target of findTargets(
    type,
    messages,
    rail.scope === 'history' ? 0 : turn,
    rail.roles,
  )) {
    const { index, text, toolCall } = target
    if (progress.block || signal?.aborted) break
    if (job.skip?.(progress.given[index] as Message, index)) continue
    if (target.kind === 'labels' && !rail.rewrites && !rail.detector && PLAIN_NAMES.test(text))
      continue
    const check = describeCheck(job, rail, target, messages[index] as Message)
    if (!check.earlier) history?.end()
    const span = check.earlier
      ? (history ??= new HistorySpan(scope.parent)).open(check)
      : startRailSpan(check, scope.parent)
    const { conversationId, roundTripId, requestId } = span
    const timing = scope.onRecord && startTiming()
    const input: Omit<CheckInput, 'signal'> = {
      type,
      text,
      messages,
      toolCall,
      conversationId,
      roundTripId,
      requestId,
      context: scope.context,
    }
    if (timing) input.record = {}
    if (job.window) input.json = job.window.json
    const origin = progress.origins?.get(`${index} ${target.kind}`)
    if (origin) input.origin = origin
    const parts = origin ? origin.parts : target.starts && { text, starts: target.starts }
    if (parts) input.parts = parts
    if (job.vault && rail.mode === 'enforce' && rail.detector) input.vault = job.vault
    const ran = await runCheck(rail, input, span.context, signal)
    if (isCaptured(rail.capture, ran.verdict))
      check.content = await toCaptured(scope.engine, type, rail, text).catch(() => undefined)

    // Of rails that run together, only the first to block has stopped the request.
    const stop = ran.stop && !progress.block
    const ending = ran.stop ? { ...ran, stop: stop && job.part !== 'metadata' } : ran
    const outcome = 'outcome' in ran ? ran.outcome : undefined
    // Made anew, because `failed` is not for a rail to say.
    if (stop)
      progress.block = {
        rail: rail.name,
        outcome: outcome ? block(outcome) : FAILED_OUTCOME,
        refusal: scope.engine.refusal[outcome ? 'blocked' : 'failed'],
        index,
      }
    if (check.earlier) history?.add(check, ending)
    else span.end(ending)
    scope.onRecord?.({
      ...{ flow: rail.name, railType: type, madeCall: false, actionName: 'check', requestId },
      ...input.record,
      ...toRecord(ran),
      ...timing?.(),
    })
    const rewrite = outcome?.decision === 'transform' ? (outcome.text as string) : text
    if (rail.mode === 'enforce' && rewrite !== text) {
      messages[index] = applyRewrite(type, messages[index] as Message, target, rewrite)
      progress.modified = true
      const isPure = rail.detector && (!origin || (origin.masks && origin.rewritten === text))
      ;(progress.origins ??= new Map()).set(`${index} ${target.kind}`, {
        original: origin?.original ?? text,
        rewritten: rewrite,
        parts,
        masks: isPure ? (outcome as MaskedOutcome).masks : undefined,
      })
    }
  }
  history?.end()
}

function describeCheck(
  job: RailsJob,
  { name, mode, version, capture }: ConfiguredRail,
  target: Target,
  message: Message,
): RailCheck {
  const { type, turn = 0, positions } = job
  const { index, toolCall } = target
  const earlier = index < turn && !hasRole(['system'], message)
  return {
    name,
    type,
    mode,
    version,
    capture,
    byEngine: true,
    earlier,
    part: target.kind === 'labels' ? 'metadata' : job.part,
    toolName: toolCall?.function.name,
    toolCallId: toolCall?.id ?? message.tool_call_id ?? undefined,
    windowIndex: job.window?.index,
    messageIndex: target.isFollowed ? (positions?.[index] ?? index) : undefined,
    startTime: earlier ? performance.now() : undefined,
    content: target.text,
    given: target.text,
  }
}
