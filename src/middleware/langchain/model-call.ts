import { randomUUID } from 'node:crypto'
import { AIMessage, type BaseMessage, type SystemMessage } from '@langchain/core/messages'
import { Command, isCommand } from '@langchain/langgraph'
import type { ModelRequest } from 'langchain'
import { mapMessage } from '../../content/message-text.js'
import type { Message } from '../../content/messages.js'
import { findTurn, toRailType } from '../../content/turns.js'
import { currentContext } from '../../context/manager.js'
import { findRoundTrip, GRAPH_RUN, type GraphRun } from '../../context/round-trip.js'
import { adoptThread } from '../../context/scope.js'
import { RailsBlockedError } from '../../engine/errors.js'
import type { CheckedInput } from '../../engine/guarded-call.js'
import { callInward, changesReplies, findOuter, openCall, readsReplies } from '../options.js'
import type { Guard } from './guard.js'
import { guardModel, replaceReply, withoutStreaming } from './guarded-model.js'
import { fromLangChainCall, toMessage } from './messages.js'
import {
  checkMessage,
  checkStructured,
  rewriteWith,
  type Structured,
  toRefusalMessage,
} from './reply.js'
import { findPendingBlock, type Saved, saveBlock, saveRoundTrip } from './state.js'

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
  const thread: BaseMessage[] = request.state.messages
  const sinceReply = thread.slice(
    thread.findLastIndex((message) => AIMessage.isInstance(message)) + 1,
  )
  const toolBlock = findPendingBlock(
    request.state as Saved,
    sinceReply.at(-1)?.type === 'tool' ? sinceReply : [],
  )
  if (toolBlock)
    return refuse(engine.refusal[toolBlock.failed ? 'failed' : 'blocked'], [], toolBlock)

  const { signal, context } = request.runtime
  const modelName = (request.model as { model?: unknown }).model
  const call = openCall(engine, 'generate', findParent(request), {
    request,
    signal,
    context,
    model: typeof modelName === 'string' ? modelName : undefined,
  })
  const { conversationId } = call.span
  const hasPassed = (message: Message) =>
    message.role === 'tool' && passed.has(conversationId, message)
  let rewrites: BaseMessage[] = []

  const answer = await call.run(async () => {
    // The agent keeps its system prompt apart from the thread.
    const readsSystem = engine.rails.input.all.some(({ roles }) => roles.includes('system'))
    const given =
      readsSystem && request.systemMessage.text
        ? [request.systemMessage, ...request.messages]
        : request.messages
    const all = given.map(toMessage)
    const input = await withoutStreaming(() => call.input(all, { skip: hasPassed }))
    const write = (checked: readonly Message[]) =>
      input.positions.map((position, index) =>
        rewriteWith(
          given[position] as BaseMessage,
          all[position] as Message,
          checked[index] as Message,
        ),
      )
    // The thread keeps the values of numbered masks, since the next call has to restore them too.
    const { vault } = input
    const kept = input.block ? withoutBlocked(input, hasPassed) : input.messages
    const messages = write(kept)
    rewrites = findRewrites(
      request,
      vault
        ? write(kept.map((message) => mapMessage(message, (text) => vault.restore(text))))
        : messages,
    )
    if (input.block) return undefined
    const system = given !== request.messages && {
      systemMessage: messages.shift() as SystemMessage,
    }
    const model = changesReplies(engine) ? guardModel(request.model) : request.model
    const raw = await callInward(call, { ...request, ...system, model, messages }, handler)
    if (!readsReplies(engine) || isCommand(raw)) return { raw, checked: raw }
    return {
      raw,
      checked: await withoutStreaming<Promise<Response>>(() =>
        AIMessage.isInstance(raw)
          ? checkMessage(call, raw)
          : checkStructured(call, raw as Structured),
      ),
    }
  })
  const result = await call.end()
  const thrown =
    result.status === 'blocked' && guard.throws ? new RailsBlockedError(result) : undefined
  if (!answer) return refuse(result.content, rewrites, thrown)

  const { raw, checked } = answer
  if (isCommand(checked)) return checked
  if (!AIMessage.isInstance(checked))
    return { ...checked, messages: [...checked.messages, ...rewrites] }
  for (const toolCall of checked.tool_calls ?? [])
    passed.add(conversationId, fromLangChainCall(toolCall))
  const saved: Saved = {
    ...(guard.savesRoundTrip && checked.tool_calls?.length ? saveRoundTrip(call.span) : {}),
    ...(thrown && saveBlock(thrown, checked)),
  }
  const reply = replaceReply(
    AIMessage.isInstance(raw) ? raw : (raw as Structured).messages[0],
    checked,
  )
  // With a `Command`, the agent saves the message that it has, and not one that is returned.
  if (!reply && thrown) throw thrown
  if (!reply || rewrites.length + Object.keys(saved).length === 0) return reply ?? checked
  return new Command({ update: { messages: rewrites, ...saved } })
}

/** LangChain's own middleware may have opened this model call's round trip in an earlier node. */
function findParent(request: ModelRequest) {
  const ctx = adoptThread(currentContext(), request.runtime.configurable?.thread_id)
  const hasRoundTrip = findOuter(request) || findRoundTrip(ctx, 'call') !== undefined
  return (!hasRoundTrip && (ctx.getValue(GRAPH_RUN) as GraphRun | undefined)?.open?.context) || ctx
}

/** The whole turn goes: checks stop at the first block, and the refusal would hide the rest. */
function withoutBlocked(
  { messages, block }: CheckedInput,
  hasPassed: (message: Message) => boolean,
) {
  const turn = findTurn(messages)
  return messages.map((message, index) => {
    const unproven = index >= turn && toRailType(message.role) && !hasPassed(message)
    return unproven || index === block?.index
      ? { ...message, content: REMOVED, ...(message.role === 'user' && { name: undefined }) }
      : message
  })
}

/** The changed messages that the thread holds. One with the same ID replaces the saved one. */
function findRewrites(request: ModelRequest, messages: BaseMessage[]): BaseMessage[] {
  const unchanged = new Set(request.messages)
  const saved = new Set(request.state.messages.map(({ id }) => id))
  return messages.filter((message) => !unchanged.has(message) && saved.has(message.id))
}

function refuse(content: string, rewrites: BaseMessage[], thrown: object | undefined): Command {
  const refusal = toRefusalMessage(new AIMessage({ id: randomUUID(), content: '' }), content)
  return new Command({
    update: { messages: [...rewrites, refusal], ...(thrown && saveBlock(thrown, refusal)) },
  })
}
