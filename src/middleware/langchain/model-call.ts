import { randomUUID } from 'node:crypto'
import { AIMessage, type BaseMessage } from '@langchain/core/messages'
import { Command, isCommand } from '@langchain/langgraph'
import type { ModelRequest } from 'langchain'
import type { Exchange } from '../../engine/exchange.js'
import { inputLeg } from '../../engine/legs.js'
import { turnStart, typeOfRole } from '../../engine/checks/targets.js'
import type { Message } from '../../verdict/messages.js'
import { markedRoundTrip } from '../../patches/langchain/round-trip.js'
import { blockedError, callInward, checksReplies, openCall } from '../options.js'
import type { Guard, State } from './guard.js'
import { copyWith, overwrite, rebuilt, toMessage, toToolCall } from './messages.js'
import { checkReply, checkStructured, type Structured } from './reply.js'
import { unstreamed } from './unstreamed.js'

/** Stands in the thread where a blocked message was. */
const REMOVED = '[removed by a guardrail]'

type Response = AIMessage | Command | Structured
type Handler = (request: ModelRequest) => Response | Promise<Response>

export async function guardModelCall(
  guard: Guard,
  request: ModelRequest,
  handler: Handler,
): Promise<Response> {
  const { engine, passed } = guard
  const { configurable, signal } = request.runtime
  const messages = request.messages.map(toMessage)
  const original = [...messages]
  const thread = configurable?.thread_id
  const shared = markedRoundTrip(thread, request.state.messages.at(-1))
  const exchange = openCall(engine, 'generate', { request, thread, roundTripId: shared, signal })
  const { conversationId, roundTripId } = exchange.span
  exchange.cleared = new Set(
    messages.filter((message) => message.role === 'tool' && passed.has(conversationId, message)),
  )
  const current = () =>
    request.messages.map((message, index) =>
      messages[index] === original[index]
        ? message
        : copyWith(message, { content: messages[index]?.content }),
    )

  const response = await exchange.run(async () => {
    const model = checksReplies(engine) ? unstreamed(request.model) : request.model
    const response = await inputLeg(exchange, messages, (cancellation) =>
      cancellation.race(callInward(exchange, { ...request, model, messages: current() }, handler)),
    )
    if (response && checksReplies(engine) && !isCommand(response)) {
      if (AIMessage.isInstance(response)) await checkReply(exchange, messages, response)
      else await checkStructured(exchange, messages, response)
    }
    return response
  })
  if (!response) removeBlocked(exchange, messages)
  const rewrites = rewritesOf(request, current())
  if (!response) return refuseInput(guard, exchange, rewrites)
  if (isCommand(response)) return response

  const reply = AIMessage.isInstance(response) ? response : (response.messages[0] as AIMessage)
  if (exchange.blocked) {
    overwrite(reply, asRefusal(rebuilt(reply, exchange.refusal, [], false)))
    if (guard.throws) throw blockedError(exchange)
  } else if (reply !== response) {
    const structured = response as Structured
    return { ...structured, messages: [...structured.messages, ...rewrites] }
  }
  for (const call of reply.tool_calls ?? []) passed.add(conversationId, toToolCall(call))
  const state: State =
    guard.writesState && reply.tool_calls?.length ? { _railtraceRoundTrip: roundTripId } : {}
  if (rewrites.length === 0 && !state._railtraceRoundTrip) return reply
  return new Command({ update: { messages: rewrites, ...state } })
}

/** The whole turn goes: checks stop at the first block, and the refusal would hide the rest. */
function removeBlocked({ blockedIndex, cleared }: Exchange, messages: Message[]): void {
  const turn = turnStart(messages, ({ role }) => typeOfRole(role))
  messages.forEach((message, index) => {
    const unproven = index >= turn && typeOfRole(message.role) && !cleared?.has(message)
    if (unproven || index === blockedIndex) messages[index] = { ...message, content: REMOVED }
  })
}

/** The changed messages that the thread holds. One with the same ID replaces the saved one. */
function rewritesOf(request: ModelRequest, current: BaseMessage[]): BaseMessage[] {
  const changed = current.filter((message, index) => message !== request.messages[index])
  const saved = new Set(changed.length > 0 ? request.state.messages.map(({ id }) => id) : [])
  return changed.filter(({ id }) => saved.has(id))
}

/** A throw from here would leave the blocked input in the thread, so `afterModel` throws it. */
function refuseInput(guard: Guard, exchange: Exchange, rewrites: BaseMessage[]): Command {
  const refusal = asRefusal(new AIMessage({ id: randomUUID(), content: exchange.refusal }))
  const state: State = guard.throws
    ? { _railtraceBlock: JSON.stringify({ ...blockedError(exchange), messageId: refusal.id }) }
    : {}
  return new Command({ update: { messages: [...rewrites, refusal], ...state } })
}

function asRefusal(message: AIMessage): AIMessage {
  Object.assign(message.response_metadata, { finish_reason: 'content_filter' })
  return message
}
