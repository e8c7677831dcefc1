/** Runs one rail over its fields: asks it or recalls its answer, records that, and acts on it. */
import { setImmediate as nextTurn } from 'node:timers/promises'
import { Field } from '../../content/field.js'
import type { Message } from '../../content/messages.js'
import { SLICE } from '../../content/slices.js'
import { withArguments } from '../../content/tool-calls.js'
import type { Vault } from '../../content/vault.js'
import { type CheckEnding, fromOutcome, isCaptured, type RailCheck } from '../../telemetry/check.js'
import { HistorySpan } from '../../telemetry/history-span.js'
import { type RailSpan, startRailSpan } from '../../telemetry/rail-span.js'
import { forEachAtOnce } from '../../util/at-once.js'
import { allow, block, FAILED_OUTCOME, type RailType } from '../../verdict/outcome.js'
import { startTiming } from '../../verdict/record.js'
import type { ConfiguredRail } from '../rail-groups.js'
import { applyOutcome, hideValues, withhold } from './apply.js'
import { toCaptured } from './capture.js'
import { type Window, withDetails } from './details.js'
import type { Questions } from './questions.js'
import type { Recall } from './recall.js'
import { runCheck, toRecord } from './run-check.js'
import type { Block, CheckScope } from './scope.js'

export interface Treatment {
  /** Whether an objection blocks the request. Otherwise the text, or the finding, is withheld. */
  readonly blocks?: boolean
  /** The same for a rail that breaks. */
  readonly failsClosed?: boolean
  /** Whether an answer that is remembered will do. */
  readonly isRepeat?: boolean
  /** Set for a call that the provider has run, about which there is nothing left to ask. */
  readonly hasRun?: boolean
  /** Whether the check shares a span with the rail's other checks of earlier texts. */
  readonly isEarlier?: boolean
}

export interface Task {
  readonly field: Field
  readonly treatment: Treatment
}

export interface RailsJob {
  readonly type: RailType
  readonly messages: readonly Message[]
  select(rail: ConfiguredRail): readonly Task[]
  /** Set if `select` has more to give once this has settled. */
  readonly ready?: Promise<void> | undefined
  /** The span of a check on an earlier message than this one records that message's index. */
  readonly last?: number
  readonly part?: RailCheck['part']
  readonly vault?: Vault | undefined
  readonly recall?: Recall
  readonly window?: Window | undefined
  readonly hasHiddenHistory?: boolean
  readonly questions?: Questions
}

export interface RailsResult {
  modified: boolean
  block?: Block | undefined
}

/** How many earlier texts a rail is asked about at once, in a process that remembers none. */
const MAX_AT_ONCE = 8
/** What a check costs beside its text, in characters. */
const CHECK_COST = 200

/** Rails that run together share one `result`. A monitor has no `signal`: it goes on whatever becomes of the request. */
export function runRail(
  scope: CheckScope,
  job: RailsJob,
  rail: ConfiguredRail,
  result: RailsResult,
  signal?: AbortSignal,
) {
  const run = new RailRun(scope, job, rail, result, signal)
  const tasks = job.select(rail)
  const [first] = tasks
  if (!first) return undefined
  return tasks.length === 1 && !first.treatment.isEarlier ? run.check(first) : run.checkAll(tasks)
}

class RailRun {
  readonly #scope: CheckScope
  readonly #job: RailsJob
  readonly #rail: ConfiguredRail
  readonly #result: RailsResult
  readonly #signal: AbortSignal | undefined
  /** Once the rail has timed out on an earlier text, the request does not wait for it on the others. */
  #timeout: CheckEnding | undefined
  /** How much text it has checked since the event loop last had a turn. */
  #unbroken = 0
  #turn: Promise<void> | undefined

  constructor(
    scope: CheckScope,
    job: RailsJob,
    rail: ConfiguredRail,
    result: RailsResult,
    signal?: AbortSignal,
  ) {
    this.#scope = scope
    this.#job = job
    this.#rail = rail
    this.#result = result
    this.#signal = signal
  }

  async checkAll(tasks: readonly Task[]): Promise<void> {
    const earlier = tasks.filter(({ treatment }) => treatment.isEarlier)
    const open = earlier.filter(
      ({ field }) => this.#job.recall?.get(this.#rail, field)?.decision !== 'allow',
    )
    if (open.length > 0) {
      const history = new HistorySpan(this.#scope.parent, earlier.length)
      await forEachAtOnce(open, MAX_AT_ONCE, (task) => this.#checkInTurn(task, history)).finally(
        () => history.end(),
      )
    }
    for (const task of tasks) if (!task.treatment.isEarlier) await this.#checkInTurn(task)
  }

  /** Many short texts would hold the event loop as one long text does. */
  async #checkInTurn(task: Task, history?: HistorySpan): Promise<void> {
    if (this.#unbroken > SLICE)
      await (this.#turn ??= nextTurn().then(() => {
        this.#unbroken = 0
        this.#turn = undefined
      }))
    this.#unbroken += task.field.text.length + CHECK_COST
    await this.check(task, history)
  }

  async check({ field, treatment }: Task, history?: HistorySpan): Promise<void> {
    const [{ engine, parent }, job, rail, result] = [
      this.#scope,
      this.#job,
      this.#rail,
      this.#result,
    ]
    if (result.block || this.#signal?.aborted) return
    const enforces = rail.mode === 'enforce'
    const reveals = findRevealing(job, rail)
    const given = reveals ? reveal(field, reveals) : field
    const check = describeCheck(job, rail, field, given.text, history !== undefined)
    const span = history?.open(check) ?? startRailSpan(check, parent)
    const known = treatment.isRepeat ? job.recall?.get(rail, field) : undefined
    const asked = known
      ? fromOutcome(known, enforces)
      : ((history && this.#timeout) ?? this.#ask(given, span))
    // Rails that run together all start before any of them has stopped the request.
    let ran = asked instanceof Promise || engine.parallel ? await asked : asked
    if (ran.verdict === 'ask' && treatment.hasRun) ran = fromOutcome(allow())
    if (ran.verdict === 'transform' && this.#scope.blocksMasks && ran.outcome.text !== given.text)
      ran = fromOutcome({ ...ran.outcome, decision: 'block' }, enforces)
    if (isCaptured(rail.capture, ran.verdict))
      check.content = await toCaptured(engine, job.type, rail, field.text).catch(() => undefined)

    const outcome = 'outcome' in ran ? ran.outcome : undefined
    const withholds = !(outcome ? treatment.blocks : treatment.failsClosed)
    const isKept =
      ran.stop &&
      withholds &&
      (await withhold(field, rail, outcome, job.vault, (part) => this.#objects(part, span)))
    // Of rails that run together, only the first to block has stopped the request.
    const stop = ran.stop && !isKept && !result.block
    if (stop)
      result.block = {
        rail: rail.name,
        // Copy the outcome, so that a rail cannot mark its own block as a failure.
        outcome: outcome ? block(outcome) : FAILED_OUTCOME,
        refusal: engine.refusal[outcome ? 'blocked' : 'failed'],
        field,
      }
    if (enforces && outcome?.decision === 'transform')
      result.modified = applyOutcome(field, given, rail, outcome, job.vault) || result.modified

    if (enforces && outcome?.decision === 'ask')
      job.questions?.add({ rail: rail.name, outcome, field })

    let ending = ran.stop ? { ...ran, stop: stop && job.part !== 'metadata' } : ran
    if (outcome && withholds && !stop && ran.verdict === 'block')
      ending = { verdict: 'transform', outcome, stop: false }
    if (outcome && reveals && given !== field)
      ending = { ...ending, outcome: hideValues(outcome, reveals) } as CheckEnding
    if (history) history.add(check, ending)
    else span.end(ending)
  }

  #ask(field: Field, span: RailSpan): CheckEnding | Promise<CheckEnding> {
    const [{ context, onRecord }, job, rail] = [this.#scope, this.#job, this.#rail]
    const { type, messages, window, hasHiddenHistory } = job
    const { text, original, masks, toolCall } = field
    const { conversationId, roundTripId, requestId } = span
    const input = {
      type,
      text,
      messages,
      toolCall,
      ...(type === 'tool_call' && { hasHiddenHistory }),
      context,
      conversationId,
      roundTripId,
      requestId,
    }
    const timing = onRecord && startTiming()
    const [record, vault] = [timing && {}, toVault(job, rail)]
    const tokens = findRevealing(job, rail)
    const details =
      (rail.detection || record || tokens) &&
      withDetails(span.context, { text, original, masks, window, vault, tokens, record })
    return runCheck(rail, input, details?.context ?? span.context, this.#signal, (ran) => {
      details?.clear()
      if ('outcome' in ran) job.recall?.set(rail, field, ran.outcome)
      else if ((ran.error as Error | undefined)?.name === 'RailTimeoutError') this.#timeout = ran
      onRecord?.({
        ...{ flow: rail.name, railType: type, madeCall: false, actionName: 'check', requestId },
        ...record,
        ...toRecord(ran),
        ...timing?.(),
      })
    })
  }

  /** Whether the rail objects to one part of a message by itself. */
  async #objects(part: Field, span: RailSpan): Promise<boolean> {
    const known = this.#job.recall?.get(this.#rail, part)
    return known ? known.decision === 'block' : (await this.#ask(part, span)).stop
  }
}

/** Only the request's own masks are numbered. */
function toVault({ type, vault }: RailsJob, { mode }: ConfiguredRail): Vault | undefined {
  return mode === 'enforce' && type !== 'tool_call' ? vault : undefined
}

/** A tool gets the values that masks stand for, so that is what its rails have to judge. */
function findRevealing(
  { type, vault }: RailsJob,
  { getsTokens }: ConfiguredRail,
): Vault | undefined {
  return type === 'tool_call' && !getsTokens ? vault : undefined
}

function reveal(field: Field, vault: Vault): Field {
  const text = vault.restore(field.text)
  if (text === field.text || !field.toolCall) return field
  const call = { call: withArguments(field.toolCall, text) }
  return new Field([{ text, set() {} }], { role: field.role, kind: field.kind, call })
}

function describeCheck(
  job: RailsJob,
  rail: ConfiguredRail,
  field: Field,
  given: string,
  earlier: boolean,
): RailCheck {
  const { name, mode, version, capture } = rail
  const { index = Number.POSITIVE_INFINITY, toolCall } = field
  return {
    name,
    type: job.type,
    mode,
    version,
    capture,
    byEngine: true,
    earlier,
    part: field.kind === 'beside' || field.kind === 'setting' ? 'metadata' : job.part,
    toolName: toolCall?.function.name,
    toolCallId: toolCall?.id ?? job.messages[index]?.tool_call_id ?? undefined,
    windowIndex: job.window?.index,
    messageIndex: index < (job.last ?? 0) ? index : undefined,
    startTime: earlier ? performance.now() : undefined,
    content: field.text,
    given,
  }
}
