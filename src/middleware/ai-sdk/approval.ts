/**
 * Puts rails' questions through the AI SDK's own approval. A call that asked carries a stamp, which the
 * SDK keeps in the conversation. So its answer can be recorded by any process, at any time.
 */

import type { Context } from '@opentelemetry/api'
import type { GenericToolApprovalFunction, ToolSet } from 'ai'
import { adoptThread } from '../../context/scope.js'
import { resumeTrace, toTraceparent } from '../../context/traceparent.js'
import { acceptId } from '../../context/valid-id.js'
import type { Cache } from '../../engine/cache.js'
import type { GuardedCall } from '../../engine/guarded-call.js'
import { approve } from '../../engine/vouching.js'
import { recordApproval } from '../../telemetry/approval-span.js'
import { type Json, toList } from '../../util/json.js'
import type { Content, SdkPrompt, StreamPart } from './types.js'

/**
 * The cache key of a question's reason. A call that `repairToolCall` has rebuilt has lost the reason from its metadata.
 */
const toAskedKey = (callId: string) => `asked ${callId}`

/**
 * Adds a stamp to `part` if a rail asked about it. It also marks the call as run by the provider, so that the SDK
 * does not run it. Only our `toolApproval` removes that mark. So if the application does not use that, the call
 * never runs.
 */
export function stampAsked<P extends Content | StreamPart>(call: GuardedCall, part: P): P {
  const question =
    part.type === 'tool-call' &&
    call.questions.find(({ toolCall }) => toolCall.id === part.toolCallId)
  if (!question) return part
  const { conversationId, roundTripId, context } = call.span
  const reason = question.asks.map((ask) => ask.reason).join('; ')
  call.engine.cache.set(toAskedKey(question.toolCall.id), reason, 2 * reason.length)
  const railtrace = {
    reason,
    roundTripId,
    span: toTraceparent(context),
    ...(conversationId && { conversationId, grants: [...(question.grants ?? [])] }),
  }
  return {
    ...part,
    providerExecuted: true,
    providerMetadata: { ...(part as Json).providerMetadata, railtrace },
  }
}

export type ToolApproval = <Tools extends ToolSet>(
  options: Pick<
    Parameters<GenericToolApprovalFunction<Tools, Json, Json>>[0],
    'toolCall' | 'tools' | 'messages' | 'toolsContext'
  >,
) => Promise<{ type: 'user-approval'; reason?: string } | 'not-applicable'>

export const createToolApproval =
  (cache: Cache): ToolApproval =>
  async ({ toolCall, tools, messages, toolsContext }) => {
    const reason =
      toolCall.providerMetadata?.railtrace?.reason ?? cache.get(toAskedKey(toolCall.toolCallId))
    cache.delete(toAskedKey(toolCall.toolCallId))
    if (typeof reason === 'string') {
      delete toolCall.providerExecuted
      return { type: 'user-approval', reason }
    }
    // With a `toolApproval` function, the SDK no longer looks at a tool's own setting.
    const { toolName, toolCallId, input } = toolCall
    const needs: Json = tools?.[toolName]?.needsApproval
    const context = toolsContext?.[toolName]
    const isNeeded =
      typeof needs === 'function' ? await needs(input, { toolCallId, messages, context }) : needs
    return isNeeded ? { type: 'user-approval' } : 'not-applicable'
  }

/** Records the answers that this prompt is the first to show, and returns it without its stamps. */
export function takeAnswers(prompt: SdkPrompt, parent: Context, { facts }: GuardedCall): SdkPrompt {
  const isStamped = (part: Json) => part.providerOptions?.railtrace !== undefined
  if (!prompt.some(({ role, content }) => role === 'assistant' && content.some(isStamped)))
    return prompt
  const at = prompt.findLastIndex(({ role }) => role === 'assistant')
  const results: Json[] = prompt
    .slice(at + 1)
    .flatMap(({ role, content }): Json => (role === 'tool' ? content : []))
  for (const { toolCallId, toolName, providerOptions } of toList(prompt[at]?.content).filter(
    isStamped,
  )) {
    const { roundTripId, conversationId, span, grants } = providerOptions.railtrace
    const id = acceptId(roundTripId, 'a stored tool call')
    const output = results.find((result) => result.toolCallId === toolCallId)?.output
    // The SDK repeats a step that failed.
    if (!id || !output || facts.get('answered', `${id} ${toolCallId}`)) continue
    facts.set('answered', [`${id} ${toolCallId}`], true, false)
    const approval = {
      toolCallId,
      toolName,
      isApproved: output.type !== 'execution-denied',
      by: 'ai-sdk',
    } as const
    if (approval.isApproved) approve(facts, grants)
    recordApproval(approval, resumeTrace(adoptThread(parent, conversationId), span), id)
  }
  // A gateway passes every provider's options on.
  const strip = (part: Json) => {
    if (!isStamped(part)) return part
    const { railtrace: _, ...providerOptions } = part.providerOptions
    return { ...part, providerOptions }
  }
  return prompt.map((entry) =>
    Array.isArray(entry.content) ? { ...entry, content: entry.content.map(strip) } : entry,
  ) as SdkPrompt
}
