import { context } from '@opentelemetry/api'
import {
  type Message,
  type ModelReply,
  type ToolCall,
  toAssistantMessage,
} from '../content/messages.js'
import type { GuardedCall } from '../engine/guarded-call.js'
import { beginCall } from '../engine/model/call.js'
import { joinText, listToolCalls } from '../engine/parts.js'
import { readOpenAIError } from '../outcomes/openai-replies.js'
import { COUNTED_ELSEWHERE } from '../telemetry/chat-span.js'
import { ModelCall } from '../telemetry/model-call.js'
import { settings } from '../telemetry/settings.js'
import { onAbort, race } from '../util/abort.js'
import type { Json } from '../util/json.js'
import { brokenOff, ENDED_IN_ERROR, Fault } from '../verdict/fault.js'
import { type Exchange, keepTurn } from './exchange.js'
import { Meter } from './limits.js'
import type { Answer, Piece } from './protocol.js'

/** The call to the provider: its span, with the model's tokens, and the provider's own verdicts. */
export class ProviderCall {
  /** The error that the provider answered with, if it did. */
  failure: Error | undefined
  /** Whether that came as an error which the client gets too. */
  hasSaidWhy = false

  readonly meter: Meter

  readonly #call: GuardedCall
  readonly #exchange: Exchange
  readonly #checks: ModelCall
  readonly #span: ReturnType<typeof beginCall>
  readonly #stopListening: () => void
  readonly #reply: Omit<ModelReply, 'message'> = {}
  readonly #written: { text: string; calls: ToolCall[] } | undefined

  constructor(call: GuardedCall, exchange: Exchange, messages: readonly Message[]) {
    const { parent, signal, onRecord } = call.caller
    this.meter = new Meter(exchange.budget)
    this.#call = call
    this.#exchange = exchange
    this.#checks = new ModelCall(parent)
    const caller = { parent: this.#checks.context, signal, onRecord }
    const { route, url, body, isCounted } = exchange
    const { model: name = '', streams } = route.protocol.describe(url, body)
    const model = exchange.model ?? {
      name,
      provider: exchange.cloud ?? route.protocol.provider,
      // A stored reply's tokens were counted when it was made.
      [COUNTED_ELSEWHERE]: () => isCounted === true || route.holds === 'reply',
    }
    this.#span = beginCall(caller, model, messages, streams ? 'stream' : 'generate')
    if (onRecord || settings().captureContent) this.#written = { text: '', calls: [] }
    this.#stopListening = onAbort(signal, (error) => this.fail(error, true))
  }

  async send(isChanged: boolean): Promise<Answer> {
    const { signal } = this.#call.caller
    try {
      const send = () => this.#exchange.send(isChanged, this.#call, this.meter)
      return await race(context.with(this.#span.inModel, send), signal)
    } catch (error) {
      this.fail(error)
      throw error
    }
  }

  /** Reads a reply, or an event of one. */
  hear(data: Json, status = 200): void {
    const { protocol } = this.#exchange.route
    const error = data?.error ?? data?.response?.error ?? (data?.type === 'error' && data)
    if (status >= 300 || error) {
      const message = `the provider answered ${status < 300 ? 'with an error' : status}`
      const fields = {
        error,
        code: error?.code ?? error?.type,
        param: error?.param,
        ...(status >= 300 && { status }),
      }
      this.hasSaidWhy = true
      this.failure ??= Object.assign(new Fault('ModelReplyError', message), fields)
    }
    if (!data || status >= 300) return
    keepTurn(this.#call, this.#exchange, data)
    if (!error) protocol.noteAnswer?.(data, this.#exchange.body, this.#call.facts)
    this.#checks.add(protocol.readHostedChecks, data)
    const { id, model, finishReason, usage } = protocol.describeReply(data)
    if (id) this.#reply.id ||= id
    if (model) this.#reply.model ||= model
    if (finishReason) this.#reply.finishReason = finishReason
    if (finishReason === 'error' && !this.failure) this.failure = brokenOff(ENDED_IN_ERROR)
    if (usage) this.#reply.usage = { ...this.#reply.usage, ...usage }
  }

  /** Keeps what the model wrote, if a log or content capture wants it. */
  record(pieces: readonly Piece[]): void {
    if (!this.#written) return
    this.#written.text += joinText(pieces)
    this.#written.calls.push(...listToolCalls(pieces))
  }

  end(): void {
    this.#stopListening()
    if (this.failure) {
      this.fail(this.failure)
      return
    }
    this.#checks.end()
    const message = toAssistantMessage(this.#written?.text ?? '', this.#written?.calls)
    this.#span.end({ reply: { message, ...this.#reply } })
  }

  fail(error: unknown, cancelled = false): void {
    this.#checks.fail(readOpenAIError, error)
    this.#span.end({ error, cancelled })
  }
}
