/** The parts of the AI SDK's reply as the engine's parts, and back. */
import { MessageTexts } from '../../content/message-texts.js'
import { joinPlaces } from '../../content/places.js'
import { nameCompaction } from '../../content/provider-words.js'
import { checksReplies } from '../../engine/engine.js'
import type { GuardedCall } from '../../engine/guarded-call.js'
import { joinText, type Part } from '../../engine/parts.js'
import type { CheckResult } from '../../engine/types.js'
import { copyJson, type Json } from '../../util/json.js'
import { Rewrites } from './metadata.js'
import type { Content, Generated, LanguageModel, Params, StreamPart } from './types.js'

/** With `strict`, a file that rails cannot read is an error. */
export function toPart<S extends Content | StreamPart>(source: S, strict: boolean): Part<S> {
  // The SDK shows a signed compaction as text, and it has to go back as it came.
  if (source.type === 'text' && nameCompaction(source))
    return { type: 'reasoning', text: source.text, source }
  if (source.type === 'text' || source.type === 'reasoning')
    return { type: source.type, text: source.text, source }
  if (source.type === 'tool-call') {
    const { toolCallId: id, toolName: name, input, providerExecuted: hasRun } = source
    const call = { id, type: 'function', function: { name, arguments: input } } as const
    return { type: 'tool_call', call, hasRun, block: id, source }
  }
  const { place, problem } = readOther(source)
  if (problem && strict) throw problem
  return { type: 'other', text: place.text, source }
}

/** A copy of a source, a file or the result of a provider's own tool, and the place of its text. */
function readOther<S extends object>(source: S) {
  const copy: Json = copyJson(source)
  const texts = new MessageTexts('assistant')
  if (/file/.test(copy.type)) texts.addPart([], copy)
  else texts.addOthers(copy, new Set(['toolName']))
  return {
    copy: copy as S,
    place: joinPlaces([...texts.said, ...texts.beside]),
    problem: texts.problem,
  }
}

/** Notes what the rails have made of a part. */
export function noteRewrite(part: Part<Content | StreamPart>, rewrites: Rewrites): void {
  const written = part.changed && toPart(part.source as Content, false)
  if (written && 'text' in written && 'text' in part) rewrites.add(written.text, part.text)
  if (written && written.type === 'tool_call' && part.type === 'tool_call')
    rewrites.add(written.call.function.arguments, part.call.function.arguments)
}

export function fromPart<S extends Content | StreamPart>(part: Part<S>, rewrites: Rewrites): S[] {
  const source = rewrites.apply(part.source as S)
  if (!part.changed) return [source]
  if (part.type === 'tool_call') return [{ ...source, input: part.call.function.arguments }]
  if (part.type === 'text') return [{ ...source, text: part.text }]
  // The signature of rewritten reasoning no longer fits.
  if (part.type !== 'other') return [{ type: 'reasoning', text: (part as Json).text } as S]
  // What a provider's own tool gave cannot be left out, since its call would then have no result.
  if (!part.text && !source.type.startsWith('tool-')) return []
  const { copy, place } = readOther(part.source as S)
  place.set(part.text)
  return [rewrites.apply(copy)]
}

/** Whether the provider said that the reply failed. A stream may also just stop, with no reason and no usage. */
export function isBrokenOff({ finishReason, usage }: Json, isStream = false): boolean {
  // `ai` 5 has a plain finish reason, and flat counts.
  const { unified = finishReason, raw } = finishReason ?? {}
  const hasUsage = typeof (usage?.outputTokens?.total ?? usage?.outputTokens) === 'number'
  return (
    [unified, raw].includes('error') ||
    (isStream && !raw && !hasUsage && /^(?:other|unknown)$/.test(unified))
  )
}

/** The IDs of the calls for which the provider asks a person's approval. */
export const listAsked = (parts: readonly (Content | StreamPart)[]): string[] =>
  parts.flatMap((part) => (part.type === 'tool-approval-request' ? part.toolCallId : []))

/** The provider runs an approved call from its own copy, so rails can pass or block it, but not edit it. */
export const markAsked = <S>(part: Part<S>, asked: readonly string[]): Part<S> =>
  part.type === 'tool_call' && asked.includes(part.call.id)
    ? { ...part, hasRun: false, isFixed: true }
    : part

export async function checkGenerated(call: GuardedCall, reply: Generated): Promise<Generated> {
  const asked = listAsked(reply.content)
  const parts = reply.content.map((source) =>
    markAsked(toPart(source, checksReplies(call.engine)), asked),
  )
  const checked = await call.output(parts)
  const written = reply.structuredOutputText
  const structured =
    written && !checked.block && written !== joinText(parts)
      ? await call.output([{ type: 'text', text: written }])
      : checked
  if (!checked.modified && !structured.modified) return reply
  const rewrites = new Rewrites(call.values?.vault)
  for (const part of checked.parts) noteRewrite(part, rewrites)
  if (written) rewrites.add(written, joinText(structured.parts))
  return {
    ...withoutRaw(reply),
    providerMetadata: rewrites.apply(reply).providerMetadata,
    content: checked.parts.flatMap((part) => fromPart(part, rewrites)),
    structuredOutputText: written && joinText(structured.parts),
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

/** How a blocked step finishes. Its metadata says which rail blocked and why, and which of the provider's own tools had run. */
export function describeBlock(
  { content: _, messages: __, checks: ___, ...verdict }: CheckResult,
  model: LanguageModel,
  usage: Generated['usage'] | undefined,
  parts: readonly (Content | StreamPart)[],
) {
  const executedTools = parts.flatMap((part) =>
    part.type === 'tool-call' && part.providerExecuted
      ? { toolCallId: part.toolCallId, toolName: part.toolName }
      : [],
  )
  const railtrace = executedTools.length > 0 ? { ...verdict, executedTools } : verdict
  // `ai` 5 has a plain finish reason, and flat counts.
  const ending =
    (model.specificationVersion as string) === 'v2'
      ? { finishReason: 'content-filter', usage: usage ?? {} }
      : {
          finishReason: { unified: 'content-filter' },
          usage: usage ?? { inputTokens: {}, outputTokens: {} },
        }
  return { ...ending, providerMetadata: { railtrace } } as unknown as Pick<
    Generated,
    'finishReason' | 'usage' | 'providerMetadata'
  >
}

/** The names under which the provider may hold this reply, or this part of it, for a later request. */
export function listHeld(part: Json): unknown[] {
  const { type, id, providerMetadata } = part
  const named = Object.values<Json>(providerMetadata ?? {}).flatMap((own) => [
    own?.responseId,
    own?.itemId,
  ])
  return [...named, type === 'response-metadata' && /^resp/.test(id) && id, nameCompaction(part)]
}

/** The provider's conversation that a call adds to. */
export function findConversation({ providerOptions }: Params): unknown {
  return Object.values(providerOptions ?? {})
    .map((own) => own?.conversation)
    .find(Boolean)
}
