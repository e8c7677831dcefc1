/** The parts of the AI SDK's reply as the engine's parts, and back. */

import { readMessage } from '../../content/message-text.js'
import { readProse } from '../../content/prose.js'
import { type GuardedCall, joinText, type Part } from '../../engine/guarded-call.js'
import type { Content, Generated, LanguageModel, StreamPart } from './types.js'

export function toPart<S extends Content | StreamPart>(source: S): Part<S> {
  if (source.type === 'text' || source.type === 'reasoning')
    return { type: source.type, text: source.text, source }
  if (source.type === 'tool-call') {
    const { toolCallId: id, toolName: name, input } = source
    return {
      type: 'tool_call',
      call: { id, type: 'function', function: { name, arguments: input } },
      source,
    }
  }
  // What a provider's own tool gave cannot be left out, since its call would then have no result.
  const content = source.type.startsWith('tool-') ? [] : [source]
  return { type: 'other', text: readMessage({ role: 'assistant', content }), source }
}

export function fromPart<S extends Content | StreamPart>(call: GuardedCall, part: Part<S>): S {
  const source = withoutRepeats(call, part.source as S)
  if (!part.changed) return source
  if (part.type === 'tool_call') return { ...source, input: part.call.function.arguments }
  // The signature of rewritten reasoning no longer fits.
  const kept = part.type === 'reasoning' ? { type: part.type } : source
  return { ...kept, text: (part as { text: string }).text } as S
}

/** Providers repeat text and reasoning in the metadata of any part. After a rewrite, only IDs and signatures stay. */
export function withoutRepeats<P extends object>(
  { replyModified, block }: GuardedCall,
  part: P,
): P {
  const { providerMetadata, ...rest } = part as { providerMetadata?: unknown }
  return (replyModified || block) && readProse(providerMetadata) ? (rest as P) : part
}

export async function checkReply(call: GuardedCall, reply: Generated): Promise<Generated> {
  const parts = reply.content.map(toPart)
  const checked = await call.output(parts)
  const written = reply.structuredOutputText
  const structured =
    written && !call.block && written !== joinText(parts)
      ? await call.output([{ type: 'text', text: written }])
      : checked
  if (!call.replyModified) return reply
  return {
    ...withoutRaw(reply),
    content: checked.map((part) => fromPart(call, part)),
    structuredOutputText: written && joinText(structured),
  }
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

/** How a blocked step finishes. Its metadata says which rail blocked, and why. */
export function describeBlock(
  call: GuardedCall,
  model: LanguageModel,
  usage: Generated['usage'] | undefined,
) {
  const { content: _, messages: __, ...verdict } = call.result()
  const providerMetadata = { railtrace: verdict }
  // `ai` 5 has a plain finish reason, and flat counts.
  const ending =
    (model.specificationVersion as string) === 'v2'
      ? { finishReason: 'content-filter', usage: usage ?? {} }
      : {
          finishReason: { unified: 'content-filter' },
          usage: usage ?? { inputTokens: {}, outputTokens: {} },
        }
  return { ...ending, providerMetadata } as unknown as Pick<
    Generated,
    'finishReason' | 'usage' | 'providerMetadata'
  >
}
