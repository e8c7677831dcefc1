/** The output leg over a whole reply of the AI SDK. */
import type { Exchange } from '../../engine/exchange.js'
import { outputLeg } from '../../engine/legs.js'
import { assistantMessage } from '../../engine/model-call.js'
import { type Message, type ToolCall, textOf } from '../../verdict/messages.js'
import { checkAside } from '../options.js'
import type { Content, Generated, StreamPart } from './types.js'

export const FILTERED: Generated['finishReason'] = { unified: 'content-filter', raw: undefined }

export const NO_USAGE: Generated['usage'] = {
  inputTokens: {
    total: undefined,
    noCache: undefined,
    cacheRead: undefined,
    cacheWrite: undefined,
  },
  outputTokens: { total: undefined, text: undefined, reasoning: undefined },
}

export function toolCallsOf(parts: readonly (Content | StreamPart)[]): ToolCall[] {
  return parts
    .filter((part) => part.type === 'tool-call')
    .map(({ toolCallId: id, toolName: name, input }) => ({
      id,
      type: 'function',
      function: { name, arguments: input },
    }))
}

/** `parts` with the arguments that the rails left in `checked`. */
export function withToolCalls<P extends Content | StreamPart>(
  parts: readonly P[],
  checked: Message,
): P[] {
  let index = 0
  return parts.map((part) =>
    part.type === 'tool-call'
      ? { ...part, input: checked.tool_calls?.[index++]?.function.arguments }
      : part,
  )
}

export async function checkReply(
  exchange: Exchange,
  prompt: readonly Message[],
  reply: Generated,
): Promise<Generated> {
  // Joined as the SDK joins them, so that a match cannot hide between two parts.
  const texts = reply.content.filter((part) => part.type === 'text')
  const text = texts.map((part) => part.text).join('')
  const { modified } = exchange
  exchange.modified = false
  const checked = await outputLeg(
    exchange,
    prompt,
    assistantMessage(text, toolCallsOf(reply.content)),
  )

  const content: Content[] = []
  for (const part of withToolCalls(reply.content, checked)) {
    if (part.type === 'reasoning') {
      const reasoning = await checkAside(exchange, prompt, part.text)
      content.push(reasoning === part.text ? part : { type: 'reasoning', text: reasoning })
    } else if (part.type !== 'text' || textOf(checked) === text) content.push(part)
    else if (part === texts[0]) content.push({ type: 'text', text: textOf(checked) })
  }
  const structuredOutputText =
    reply.structuredOutputText && (await checkAside(exchange, prompt, reply.structuredOutputText))
  const rewritten = exchange.modified
  exchange.modified ||= modified
  return rewritten ? { ...withoutRaw(reply), content, structuredOutputText } : reply
}

/** The response's body, and the provider's metadata, repeat the reply as it was written. */
export function withoutRaw({ response, usage, warnings, finishReason, request }: Generated) {
  return {
    usage,
    warnings,
    finishReason,
    request,
    response: response && { ...response, body: undefined },
  }
}
