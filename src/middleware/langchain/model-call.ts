import { randomUUID } from 'node:crypto'
import { AIMessage, type BaseMessage, type SystemMessage } from '@langchain/core/messages'
import { Command, isCommand } from '@langchain/langgraph'
import type { ModelRequest } from 'langchain'
import { currentContext } from '../../context/manager.js'
import { findRoundTrip, GRAPH_RUN, type GraphRun } from '../../context/round-trip.js'
import { adoptThread, getScope } from '../../context/scope.js'
import { changesReplies, checksRequests, hasRails } from '../../engine/engine.js'
import { RailsBlockedError } from '../../engine/errors.js'
import { GuardedCall } from '../../engine/guarded-call.js'
import { brokenOff, ENDED_IN_ERROR } from '../../verdict/fault.js'
import { readsReply } from '../options.js'
import { canAsk, saveAsked } from './approval.js'
import type { Guard } from './guard.js'
import { guardModel, replaceReply } from './guarded-model.js'
import { fromLangChainCall } from './messages.js'
import { replay, withoutStreaming } from './readers.js'
import {
  checkMessage,
  checkStructured,
  listHeld,
  type Structured,
  toRefusalMessage,
} from './reply.js'
import { checkThread } from './request.js'
import { findPendingBlock, type Saved, saveBlock, saveRoundTrip } from './state.js'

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
  const call = new GuardedCall(engine, 'generate', findParent(request), {
    isInner: true,
    defersQuestions: hasRails(engine, 'tool_call') && canAsk(engine),
    signal,
    context,
    model: typeof modelName === 'string' ? modelName : undefined,
  })
  const input = await call.run(() => withoutStreaming(() => checkThread(guard, call, request)))
  const { messages, rewrites } = input
  // With no rail on the reply, only a tool call can fail it.
  const holdsReply = () => changesReplies(engine) || (request.tools.length > 0 && call.changesReply)

  async function ask(): Promise<{ raw: Response; checked: Response }> {
    const isGuarded = holdsReply() || checksRequests(engine)
    const model = isGuarded
      ? guardModel(request.model, {
          check: input.checkAdded,
          maskTools: input.maskTools,
          holdsReply,
        })
      : request.model
    const systemMessage = (input.system ?? request.systemMessage) as SystemMessage
    const send = () => call.callModel(() => handler({ ...request, systemMessage, model, messages }))
    const raw = await (holdsReply() ? withoutStreaming(send) : send())
    if (!isCommand(raw)) call.turns?.keep(listHeld(findMessage(raw)), input.conversation)
    if (!readsReply(call) || isCommand(raw)) return { raw, checked: raw }
    const checked = await withoutStreaming<Promise<Response>>(() =>
      AIMessage.isInstance(raw)
        ? checkMessage(call, raw)
        : checkStructured(call, raw as Structured),
    )
    return { raw, checked }
  }
  // A block of a message that a later middleware added ends the model call with an abort.
  const unlessBlocked = (error: unknown) => (call.isBlocked ? undefined : Promise.reject(error))
  const answer = call.isBlocked ? undefined : await call.run(() => ask().catch(unlessBlocked))
  const held = answer && findMessage(answer.raw)
  if (held?.response_metadata?.finish_reason === 'error' && !call.isBlocked)
    call.fail(brokenOff(ENDED_IN_ERROR))
  const result = await call.end()
  const thrown =
    result.status === 'blocked' && guard.throws ? new RailsBlockedError(result) : undefined
  if (!answer) return refuse(result.content, rewrites, thrown)

  const { checked } = answer
  if (isCommand(checked)) return checked
  const shown = AIMessage.isInstance(checked) ? checked : (checked.messages[0] as AIMessage)
  if (holdsReply() && !thrown) await replay(shown, messages, request.model.getName?.())
  if (!AIMessage.isInstance(checked))
    return { ...checked, messages: [...checked.messages, ...rewrites] }
  for (const toolCall of (checked.tool_calls ?? []).map(fromLangChainCall))
    if (!call.questions.some((question) => question.toolCall.id === toolCall.id))
      passed.add(call.span.context, toolCall)
  const saved: Saved = {
    ...((guard.savesRoundTrip && checked.tool_calls?.length) || call.questions.length > 0
      ? saveRoundTrip(call.span)
      : {}),
    ...(hasRails(engine, 'tool_call') && saveAsked(request.state as Saved, call)),
    ...(thrown && saveBlock(thrown, checked)),
  }
  const reply = replaceReply(held, checked)
  // With a `Command`, the agent saves the message that it has, and not one that is returned.
  if (!reply && thrown) throw thrown
  if (!reply || rewrites.length + Object.keys(saved).length === 0) return reply ?? checked
  return new Command({ update: { messages: rewrites, ...saved } })
}

function findMessage(response: Response): AIMessage | undefined {
  return AIMessage.isInstance(response)
    ? response
    : ((response as Structured).messages?.[0] as AIMessage)
}

/** LangChain's own middleware may have opened this model call's round trip in an earlier node. */
function findParent(request: ModelRequest) {
  const ctx = adoptThread(currentContext(), request.runtime.configurable?.thread_id)
  const hasRoundTrip = getScope(ctx).within === 'model' || findRoundTrip(ctx, 'call') !== undefined
  return (!hasRoundTrip && (ctx.getValue(GRAPH_RUN) as GraphRun | undefined)?.open?.context) || ctx
}

async function refuse(content: string, rewrites: BaseMessage[], thrown: object | undefined) {
  const refusal = toRefusalMessage(new AIMessage({ id: randomUUID(), content: '' }), content)
  if (!thrown) await replay(refusal, [])
  return new Command({
    update: { messages: [...rewrites, refusal], ...(thrown && saveBlock(thrown, refusal)) },
  })
}
