/** What rails ask about the tool calls of one reply. A person is asked only once every other rail has let the reply pass. */
import type { Field } from '../../content/field.js'
import type { Message, ToolCall } from '../../content/messages.js'
import { withArguments } from '../../content/tool-calls.js'
import { recordApproval } from '../../telemetry/approval-span.js'
import type { SummarySpan } from '../../telemetry/summary-span.js'
import { race } from '../../util/abort.js'
import { block } from '../../verdict/outcome.js'
import { clientReason } from '../../verdict/reasons.js'
import { toRefusal } from '../engine.js'
import type { Facts } from '../facts.js'
import { approve, type Vouching } from '../vouching.js'
import type { TargetOutcome } from './details.js'
import type { Block, CallState } from './state.js'

export interface AskingState extends CallState {
  readonly prompt: readonly Message[]
  readonly facts: Facts
  readonly vouching: Vouching
  /** Waits for a person, and holds no slot meanwhile. */
  outOfSlot<T>(work: () => Promise<T>): Promise<T>
}

export interface Asked {
  readonly rail: string
  readonly outcome: TargetOutcome
  readonly field: Field
  /** Set if the provider runs the call from its own copy. The person then sees tokens, as the tool will. */
  readonly isFixed: boolean | undefined
}

/** A call that may run only after a yes. */
export interface OpenQuestion {
  readonly toolCall: ToolCall
  readonly asks: readonly { readonly rail: string; readonly reason: string }[]
  /** What a yes approves for the rest of the conversation. */
  readonly grants?: readonly string[] | undefined
}

export class Questions {
  /** Those that are left to the framework. */
  readonly open: OpenQuestion[] = []
  readonly #asked: Asked[] = []
  readonly #span: SummarySpan
  readonly #defers: boolean

  /** With `defers`, the framework asks the person, and the adapter must keep each call from running until then. */
  constructor(span: SummarySpan, defers: boolean) {
    this.#span = span
    this.#defers = defers
  }

  add(asked: Asked): void {
    this.#asked.push(asked)
  }

  /** Gets the answers. Returns the block if one is no, or if there is nobody to ask. */
  async settle(state: AskingState): Promise<Block | undefined> {
    const all = this.#asked.splice(0)
    for (const field of new Set(all.map(({ field }) => field))) {
      const own = all.filter((asked) => asked.field === field)
      const asks = own.map(({ rail, outcome: { reason } }) => ({
        rail,
        reason: clientReason({ reason, rail }),
      }))
      const written = field.toolCall as ToolCall
      const json = !own[0]?.isFixed && state.values?.vault.restore(written.function.arguments)
      const hosts = own.flatMap(({ outcome }) => outcome.about?.hosts ?? [])
      const grants = state.vouching.toGrants(written.function.name.trim(), hosts)
      const question = { toolCall: json ? withArguments(written, json) : written, asks, grants }
      // An earlier call of this reply, or another replica, may have had the same question.
      await state.facts.load(grants.map((grant) => ['approved', grant]))
      const isAnswered =
        own.every(({ outcome }) => outcome.about?.hasMore === false) &&
        state.vouching.isApproved(grants)
      if (this.#defers && !isAnswered) this.open.push(question)
      else if (!(await putQuestion(state, this.#span, question, isAnswered))) {
        const [{ rail, outcome }] = own as [Asked]
        this.#span.summary.addStop(rail)
        return { rail, outcome: block(outcome), refusal: await advise(state, outcome), field }
      }
    }
    return undefined
  }

  get isEmpty(): boolean {
    return this.#asked.length === 0
  }
}

/** Tells the user how to allow the call. An MCP transport has no conversation, so it gets no advice. */
async function advise({ engine, prompt }: AskingState, { about }: TargetOutcome): Promise<string> {
  if (!about || prompt.length === 0) return engine.refusal.blocked
  let { advice } = about
  for (const { detection } of engine.rails.output.dataRails)
    if (detection?.hide && !detection.restores) advice = await detection.hide(advice)
  return toRefusal(engine, false, advice)
}

/** Asks the engine's `onAsk`, for each rail in turn, and records the answer. */
export async function putQuestion(
  { engine: { onAsk }, context, signal, parent, facts, outOfSlot }: AskingState,
  { conversationId, roundTripId, requestId }: SummarySpan,
  { toolCall, asks, grants }: OpenQuestion,
  isAnswered = false,
): Promise<boolean> {
  if (!onAsk && !isAnswered) return false
  const startTime = performance.now()
  const given = { toolCall, context, signal, conversationId, roundTripId, requestId }
  let isApproved = true
  let userId: string | undefined
  for (const ask of isAnswered ? [] : asks) {
    async function answer() {
      const said = await onAsk?.({ ...given, ...ask })
      const { approved, by } = typeof said === 'object' ? said : { approved: said, by: undefined }
      userId = by === undefined || by === null ? userId : String(by)
      return approved === true
    }
    isApproved &&= await outOfSlot(() =>
      race(
        answer().catch(() => false),
        signal,
      ),
    )
  }
  if (isApproved) approve(facts, grants)
  const { id: toolCallId, function: called } = toolCall
  recordApproval(
    { toolCallId, toolName: called.name, isApproved, by: 'onAsk', userId, startTime },
    parent,
    roundTripId,
  )
  return isApproved
}
