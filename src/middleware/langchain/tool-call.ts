import { AIMessage, type ToolCall, ToolMessage } from '@langchain/core/messages'
import { isLangChainTool } from '@langchain/core/tools'
import { convertToOpenAITool } from '@langchain/core/utils/function_calling'
import { Command, isCommand, isGraphBubbleUp } from '@langchain/langgraph'
import { type Context, context } from '@opentelemetry/api'
import type { ToolCallRequest } from 'langchain'
import * as langchain from 'langchain'
import type { Field } from '../../content/field.js'
import { currentContext } from '../../context/manager.js'
import { GRAPH_RUN, type GraphRun, joinOrOpenRoundTrip } from '../../context/round-trip.js'
import { adoptThread, enterTool } from '../../context/scope.js'
import { resumeTrace } from '../../context/traceparent.js'
import { acceptId } from '../../context/valid-id.js'
import { hasRails, withRails } from '../../engine/engine.js'
import { RailsBlockedError } from '../../engine/errors.js'
import { Facts } from '../../engine/facts.js'
import { GuardedCall } from '../../engine/guarded-call.js'
import { listToolCalls } from '../../engine/parts.js'
import type { CheckResult } from '../../engine/types.js'
import { approve } from '../../engine/vouching.js'
import { askPerson, DENIED, describeCall, listAsked } from './approval.js'
import type { Guard } from './guard.js'
import { fromLangChainCall, readMessages, rebuild, withoutCallBlocks } from './messages.js'
import { withoutStreaming } from './readers.js'
import { withValues } from './request.js'
import { type Saved, saveBlock } from './state.js'

type Result = ToolMessage | Command
type Handler = (request: ToolCallRequest) => Result | Promise<Result>

/** On a request: an outer railtrace middleware has entered this tool call's round trip. */
const ENTERED = Symbol.for('railtrace.tool-round-trip')
type Request = ToolCallRequest & { [ENTERED]?: true }

/** Runs a tool, and its checks, in the round trip of the model call that asked for it. */
export async function guardToolCall(
  guard: Guard,
  request: Request,
  handler: Handler,
): Promise<Result> {
  const isOutermost = !isInsideMiddleware()
  const { engine, passed } = guard
  const ctx = enterToolRoundTrip(request)
  let { toolCall } = request
  let edited = false

  function answer(result: ToolMessage, saved?: Saved): Result {
    const asker =
      edited && request.state.messages.findLast((message) => AIMessage.isInstance(message))
    if (!asker && !saved) return result
    return new Command({
      update: { messages: [...(asker ? [withToolCall(asker, toolCall)] : []), result], ...saved },
    })
  }

  async function check<T>(
    type: 'tool_call' | 'tool_result',
    run: (call: GuardedCall) => Promise<T>,
  ) {
    const { signal, context } = request.runtime
    const call = new GuardedCall(withRails(engine, [type]), 'observe', ctx, { signal, context })
    const value = await call.run(() => withoutStreaming(() => run(call)))
    return { verdict: await call.end(), value }
  }

  function refuse(content: string, verdict?: CheckResult): Result {
    const { id: tool_call_id = '', name } = toolCall
    const result = new ToolMessage({ tool_call_id, name, content, status: 'error' })
    passed.add(ctx, { id: tool_call_id, text: content })
    return answer(
      result,
      verdict && guard.throws ? saveBlock(new RailsBlockedError(verdict), result) : undefined,
    )
  }

  const asked = fromLangChainCall(toolCall)
  const question = hasRails(engine, 'tool_call')
    ? listAsked(request.state as Saved).find(({ id }) => id === asked.id)
    : undefined
  let given = question?.answer
  if (question && !given && engine.onAsk) {
    const { value: isApproved } = await check('tool_call', (call) =>
      call.putQuestion({ toolCall: asked, asks: question.asks }),
    )
    given = { call: describeCall(toolCall), denial: isApproved ? undefined : DENIED }
  } else if (question)
    given ??= askPerson(request.state as Saved, [{ call: toolCall, asked: question }])[0]?.answer
  if (given?.denial !== undefined) return refuse(given.denial)
  if (given) approve(new Facts(engine.facts, '', engine.store), question?.grants)

  // Arguments that are not known to have passed may have been edited since the reply.
  if (
    hasRails(engine, 'tool_call') &&
    given?.call !== describeCall(toolCall) &&
    !passed.has(ctx, asked)
  ) {
    const { verdict, value: parts } = await check('tool_call', async (call) => {
      const { prompt } = readMessages(request.state.messages)
      const { tool } = request
      prompt.offerTools(() => isLangChainTool(tool) && convertToOpenAITool(tool))
      await call.begin(prompt)
      return (await call.output([{ type: 'tool_call', call: asked }])).parts
    })
    const json = listToolCalls(parts)[0]?.function.arguments ?? '{}'
    edited = json !== asked.function.arguments
    if (edited) toolCall = { ...toolCall, args: JSON.parse(json) }
    if (verdict.status === 'blocked') return refuse(verdict.content, verdict)
  }

  const result = await context
    .with(enterTool(ctx), async () => handler({ ...request, toolCall, [ENTERED]: true } as Request))
    .catch((error) => {
      const isHandledByAgent =
        isGraphBubbleUp(error) || error instanceof langchain.ToolInvocationError
      if (!isOutermost || isHandledByAgent || request.runtime.signal?.aborted) throw error
      return toErrorMessage(error, toolCall)
    })
  // The messages in a tool's `Command` are checked at the next model call.
  if (isCommand(result)) return result
  if (!hasRails(engine, 'tool_result')) return answer(result)

  const { prompt, write } = readMessages([...request.state.messages, result])
  const isOwn = ({ index }: Field) => index === prompt.messages.length - 1
  const { verdict, value: vault } = await check('tool_result', async (call) => {
    await call.input(prompt, { skip: (field) => !isOwn(field), mayIgnoreEdits: true })
    return call.values?.vault
  })
  if (verdict.status === 'blocked') return refuse(verdict.content, verdict)
  // Tokens belong to a model call, which will check this result again.
  if (!vault?.size)
    for (const { text } of prompt.fields.filter(isOwn))
      passed.add(ctx, { id: result.tool_call_id, text })
  return answer(withValues(write().slice(-1), vault)[0] as ToolMessage)
}

/** The message that asked for `call`, with its new arguments. */
function withToolCall(asker: AIMessage, call: ToolCall): AIMessage {
  const calls = (asker.tool_calls ?? []).map((other) => (other.id === call.id ? call : other))
  return rebuild(asker, withoutCallBlocks(asker.content), calls)
}

/**
 * LangChain tells the model of a tool's error only if no middleware wraps the tool. Where another
 * does, that one has to get the error. It gives a wrapper the same arguments in both cases, so only
 * the callers show which it is. The stack is read with settings of its own, not the application's.
 */
function isInsideMiddleware(): boolean {
  const { stackTraceLimit, prepareStackTrace } = Error
  Object.assign(Error, { stackTraceLimit: 16, prepareStackTrace: undefined })
  const { stack } = new Error()
  Object.assign(Error, { stackTraceLimit, prepareStackTrace })
  return String(stack).includes('wrappedInnerHandler')
}

function enterToolRoundTrip(request: Request): Context {
  const ctx = adoptThread(currentContext(), request.runtime.configurable?.thread_id)
  if (request[ENTERED]) return ctx
  const saved = request.state as Saved
  const asker = acceptId(saved._railtraceRoundTrip, "the graph's state")
  const open = (ctx.getValue(GRAPH_RUN) as GraphRun | undefined)?.open
  return open && open.id === asker
    ? open.context
    : joinOrOpenRoundTrip(resumeTrace(ctx, saved._railtraceSpan), 'call', asker)
}

/** In the agent's own words. */
function toErrorMessage(error: unknown, { id = '', name }: ToolCall): ToolMessage {
  const content = `${error}\n Please fix your mistakes.`
  return new ToolMessage({ content, tool_call_id: id, name, status: 'error' })
}
