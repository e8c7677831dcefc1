/** Runs one rail over its fields: asks it or takes its answer from the cache, records that, and acts on it. */
import { setImmediate as nextTurn } from 'node:timers/promises'
import { Field } from '../../content/field.js'
import type { Masking } from '../../content/masking.js'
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
import type { Hide } from '../types.js'
import type { Vouching } from '../vouching.js'
import type { Answers } from './answers.js'
import { applyOutcome, hideValues, noteSecrets, withhold } from './apply.js'
import { toCaptured } from './capture.js'
import type { Treatment } from './coverage.js'
import { type Window, withDetails } from './details.js'
import type { Questions } from './questions.js'
import { runCheck, toRecord } from './run-check.js'
import type { Block, CallState } from './state.js'

export interface Task extends Treatment {
  readonly field: Field
  /** Set for a call that the provider has run, about which there is nothing left to ask. */
  readonly hasRun?: boolean | undefined
  /** Set for a call that the provider will run from its own copy. It can only pass as it is, or be blocked. */
  readonly isFixed?: boolean | undefined
}

const sharesSpan = ({ age }: Task) => age === 'uncertain' || age === 'earlier'

export interface RailsJob {
  readonly type: RailType
  readonly messages: readonly Message[]
  select(rail: ConfiguredRail): readonly Task[]
  /** Set if `select` has more to give once this has settled. */
  readonly ready?: Promise<void> | undefined
  /** The span of a check on an earlier message than this one records that message's index. */
  readonly last?: number
  readonly part?: RailCheck['part']
  /** For a request: hides what its data rails find. */
  readonly masking?: Masking | undefined
  /** For a tool call: what its tokens stand for. */
  readonly vault?: Vault | undefined
  readonly answers?: Answers
  readonly window?: Window | undefined
  readonly hasHiddenHistory?: boolean
  readonly questions?: Questions
  readonly vouching?: Vouching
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
  state: CallState,
  job: RailsJob,
  rail: ConfiguredRail,
  result: RailsResult,
  signal?: AbortSignal,
) {
  const run = new RailRun(state, job, rail, result, signal)
  const tasks = rail.isSecondRun
    ? job.select(rail).filter(({ field }) => !field.masks)
    : job.select(rail)
  const [first] = tasks
  if (!first) return undefined
  return tasks.length === 1 && !sharesSpan(first) ? run.check(first) : run.checkAll(tasks)
}

class RailRun {
  readonly #state: CallState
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
    state: CallState,
    job: RailsJob,
    rail: ConfiguredRail,
    result: RailsResult,
    signal?: AbortSignal,
  ) {
    this.#state = state
    this.#job = job
    this.#rail = rail
    this.#result = result
    this.#signal = signal
  }

  async checkAll(tasks: readonly Task[]): Promise<void> {
    const earlier = tasks.filter(sharesSpan)
    const open = earlier.filter(
      ({ field }) => this.#job.answers?.get(this.#rail, field)?.decision !== 'allow',
    )
    if (open.length > 0) {
      const history = new HistorySpan(this.#state.parent, earlier.length)
      await forEachAtOnce(open, MAX_AT_ONCE, (task) => this.#checkInTurn(task, history)).finally(
        () => history.end(),
      )
    }
    for (const task of tasks) if (!sharesSpan(task)) await this.#checkInTurn(task)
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

  async check({ field, age, blocks, hasRun, isFixed }: Task, history?: HistorySpan): Promise<void> {
    const [{ engine, parent }, job, rail, result] = [
      this.#state,
      this.#job,
      this.#rail,
      this.#result,
    ]
    if (result.block || this.#signal?.aborted) return
    const enforces = rail.mode === 'enforce'
    const reveals = isFixed ? undefined : findRevealing(job, rail)
    const given = reveals ? reveal(field, reveals) : field
    const check = describeCheck(job, rail, field, given.text, history !== undefined)
    const span = history?.open(check) ?? startRailSpan(check, parent)
    const known = age === 'new' ? undefined : job.answers?.get(rail, field)
    const asked = known
      ? fromOutcome(known, enforces)
      : ((history && this.#timeout) ?? this.#ask(given, span))
    // Rails that run together all start before any of them has stopped the request.
    let ran = asked instanceof Promise || engine.parallel ? await asked : asked
    if (ran.verdict === 'ask' && hasRun) ran = fromOutcome(allow())
    if (
      ran.verdict === 'transform' &&
      (isFixed || this.#state.blocksMasks) &&
      ran.outcome.text !== given.text
    )
      ran = fromOutcome({ ...ran.outcome, decision: 'block' }, enforces)
    if (isCaptured(rail.capture, ran.verdict))
      check.content = await toCaptured(engine, job.type, rail, field.text).catch(() => undefined)

    const outcome = 'outcome' in ran ? ran.outcome : undefined
    if (enforces && rail.detection?.findsSecrets) noteSecrets(this.#state, field, outcome)
    const withholds = outcome ? !blocks : age === 'earlier'
    const isKept =
      ran.stop &&
      withholds &&
      (await withhold(field, rail, outcome, toHide(job, rail, field), (part) =>
        this.#objects(part, span),
      ))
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
    if (enforces && outcome?.decision === 'transform' && outcome.text !== given.text) {
      const { text } = field
      if (reveals && given !== field) field.set(reveals.hide(outcome.text as string))
      else applyOutcome(field, rail, outcome, toHide(job, rail, field))
      result.modified ||= field.text !== text
    }

    if (enforces && outcome?.decision === 'ask')
      job.questions?.add({ rail: rail.name, outcome, field, isFixed })

    let ending = ran.stop ? { ...ran, stop: stop && job.part !== 'metadata' } : ran
    if (outcome && withholds && !stop && ran.verdict === 'block')
      ending = { verdict: 'transform', outcome, stop: false }
    if (outcome && reveals && given !== field)
      ending = { ...ending, outcome: hideValues(outcome, reveals) } as CheckEnding
    if (history) history.add(check, ending)
    else span.end(ending)
  }

  #ask(field: Field, span: RailSpan): CheckEnding | Promise<CheckEnding> {
    const [{ context, onRecord, secrets }, job, rail] = [this.#state, this.#job, this.#rail]
    const { type, messages, window, hasHiddenHistory, vouching } = job
    const { text, original, masks, toolCall } = field
    const { conversationId, roundTripId, requestId } = span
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
    if (type === 'tool_call') Object.assign(input, { hasHiddenHistory })
    const timing = onRecord && startTiming()
    const [record, hide] = [timing && {}, toHide(job, rail, field)]
    const tokens = findRevealing(job, rail)
    const details =
      (rail.detection || record || tokens || vouching) &&
      withDetails(span.context, {
        text,
        original,
        masks,
        window,
        hide,
        secrets,
        tokens,
        vouching,
        record,
      })
    return runCheck(rail, input, details?.context ?? span.context, this.#signal, (ran) => {
      details?.clear()
      if ('outcome' in ran) job.answers?.set(rail, field, ran.outcome)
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
    const known = this.#job.answers?.get(this.#rail, part)
    return known ? known.decision === 'block' : (await this.#ask(part, span)).stop
  }
}

/** A monitor hides nothing, so it makes no token. */
function toHide({ masking }: RailsJob, { mode }: ConfiguredRail, field: Field): Hide | undefined {
  return masking && mode === 'enforce' ? (...found) => masking.hide(field, ...found) : undefined
}

/** A tool gets the real values, so its rails have to judge those and not the tokens. A withheld value stays hidden. */
function findRevealing({ vault }: RailsJob, { getsTokens }: ConfiguredRail): Vault | undefined {
  return getsTokens ? undefined : vault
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
    part: field.kind === 'beside' || field.isSetting ? 'metadata' : job.part,
    toolName: toolCall?.function.name,
    toolCallId: toolCall?.id ?? job.messages[index]?.tool_call_id ?? undefined,
    windowIndex: job.window?.index,
    messageIndex: index < (job.last ?? 0) ? index : undefined,
    startTime: earlier ? performance.now() : undefined,
    content: field.text,
    given,
  }
}
