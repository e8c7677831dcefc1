import { AIMessage, type BaseMessage, type ToolCall, ToolMessage } from '@langchain/core/messages'
import { Command, isCommand } from '@langchain/langgraph'
import { type Context, context } from '@opentelemetry/api'
import type { ToolCallRequest } from 'langchain'
import { currentContext } from '../../context/manager.js'
import { adoptThread, enter, joinOrOpenRoundTrip, scopeOf } from '../../context/scope.js'
import { acceptId } from '../../context/valid-id.js'
import { Exchange } from '../../engine/exchange.js'
import { assistantMessage } from '../../engine/model-call.js'
import { hasRails } from '../../engine/options.js'
import { passOf, runStage } from '../../engine/checks/run-rails.js'
import { JoinedRequest } from '../../telemetry/request-span.js'
import type { Message } from '../../verdict/messages.js'
import { blockedError } from '../options.js'
import type { Guard, State } from './guard.js'
import { copyWith, rebuilt, toMessage, toToolCall } from './messages.js'

type Result = ToolMessage | Command
type Handler = (request: ToolCallRequest) => Result | Promise<Result>

/** On a request: the round trip that an outer railtrace middleware found for this tool call. */
const ROUND_TRIP = Symbol.for('railtrace.tool-round-trip')

/** Runs a tool, and its checks, in the round trip of the model call that asked for it. */
export async function guardToolCall(
  guard: Guard,
  request: ToolCallRequest & { [ROUND_TRIP]?: string },
  handler: Handler,
): Promise<Result> {
  const asker =
    request[ROUND_TRIP] ??
    acceptId((request.state as State)._railtraceRoundTrip, "the graph's state")
  const thread = adoptThread(
    currentContext(),
    request.runtime.configurable?.thread_id,
    "the framework's thread",
  )
  const ctx = joinOrOpenRoundTrip(thread, asker)
  const { conversationId, roundTripId } = scopeOf(ctx)
  const run = (toolCall: ToolCall) =>
    context.with(enter(ctx, 'tool'), async () => {
      const inward = { ...request, toolCall, [ROUND_TRIP]: roundTripId }
      return checkResult(guard, ctx, request, await handler(inward))
    })

  const asked = toToolCall(request.toolCall)
  if (!hasRails(guard.engine, 'tool_call') || guard.passed.has(conversationId, asked))
    return run(request.toolCall)

  // These arguments are not known to have passed: someone may have edited them since the reply.
  const { checked, refusal } = await check(guard, ctx, request, assistantMessage('', [asked]))
  const json = checked.tool_calls?.[0]?.function.arguments as string
  if (refusal === undefined && json === asked.function.arguments) return run(request.toolCall)
  const toolCall = { ...request.toolCall, args: refusal === undefined ? JSON.parse(json) : {} }
  const result =
    refusal === undefined ? await run(toolCall) : refused(guard, ctx, toolCall, refusal)
  if (isCommand(result)) return result
  return new Command({
    update: { messages: [...askerWith(request.state.messages, toolCall), result] },
  })
}

/** A tool's `Command` is left alone: the next model call checks the messages in it. */
async function checkResult(
  guard: Guard,
  ctx: Context,
  request: ToolCallRequest,
  result: Result,
): Promise<Result> {
  if (isCommand(result) || !hasRails(guard.engine, 'tool_result')) return result
  const message = toMessage(result)
  const { checked, refusal } = await check(guard, ctx, request, message)
  if (refusal !== undefined) return refused(guard, ctx, request.toolCall, refusal)
  guard.passed.add(scopeOf(ctx).conversationId, checked)
  return checked === message ? result : copyWith(result, { content: checked.content })
}

/** Checks one message at the end of the thread. The model call has the request span already. */
async function check(
  { engine, throws }: Guard,
  ctx: Context,
  request: ToolCallRequest,
  message: Message,
) {
  const messages = [...request.state.messages.map(toMessage), message]
  const last = messages.length - 1
  const exchange = new Exchange(engine, 'check', ctx, {
    signal: request.runtime.signal,
    openSpan: (parent) => new JoinedRequest(parent),
  })
  exchange.cleared = new Set(messages.slice(0, last))
  const type = message.role === 'tool' ? 'tool_result' : 'tool_call'
  await exchange.run(async () => runStage(passOf(exchange, type, messages, last)))
  if (exchange.blocked && throws) throw blockedError(exchange)
  return { checked: messages[last] as Message, refusal: exchange.blocked && exchange.refusal }
}

function refused({ passed }: Guard, ctx: Context, { id = '', name }: ToolCall, content: string) {
  passed.add(scopeOf(ctx).conversationId, { role: 'tool', tool_call_id: id, content })
  return new ToolMessage({ tool_call_id: id, name, content, status: 'error' })
}

/** The message that asked for `call`, with its new arguments, so that later turns get those. */
function askerWith(messages: BaseMessage[], call: ToolCall): AIMessage[] {
  const asker = messages.findLast((message) => AIMessage.isInstance(message))
  const calls = asker?.tool_calls?.map((other) => (other.id === call.id ? call : other))
  return asker && calls ? [rebuilt(asker, asker.text, calls, true)] : []
}
