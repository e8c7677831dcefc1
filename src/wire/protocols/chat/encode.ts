/** Makes any `Model` answer a chat request, as a provider would. */
import { context } from '@opentelemetry/api'
import type OpenAI from 'openai'
import type { ModelReply } from '../../../content/messages.js'
import { openStream, parseReply } from '../../../engine/model/call.js'
import { StreamedReply } from '../../../engine/model/streamed-reply.js'
import type { Model } from '../../../engine/types.js'
import { copyJson, type Json } from '../../../util/json.js'
import { readSource } from '../../../util/read-source.js'
import type { Usage } from '../../../verdict/record.js'
import { DONE, writeEvent } from '../../events.js'
import type { Answer } from '../../protocol.js'
import { toHead } from './stream.js'

/** `id` goes into the reply's own, unless the model gives it one. */
export async function askModel(
  model: Model,
  body: Json,
  id: string,
  signal: AbortSignal,
): Promise<Answer> {
  const { messages, model: _, stream, ...params } = body
  const request = { messages, params, signal }
  if (!stream) {
    const reply = parseReply(await model.generate(request))
    const message = { refusal: null, ...reply.message }
    const choices = [{ index: 0, message, logprobs: null, finish_reason: toFinishReason(reply) }]
    const completion = { object: 'chat.completion', choices, usage: writeUsage(reply.usage) }
    return {
      status: 200,
      text: JSON.stringify({ ...withFacts(toHead(id, body), reply), ...completion }),
    }
  }
  const source = readSource(openStream(model, request), context.active(), signal)
  const deltas = source[Symbol.asyncIterator]()
  // The status waits for this, so that a provider which refuses keeps its own.
  const first = await deltas.next()
  return { status: 200, events: toEvents(withFacts(toHead(id, body), first.value), first, deltas) }
}

/** Text leaves as it comes, and the rest of the message at the end. */
async function* toEvents(
  head: object,
  first: IteratorResult<unknown>,
  deltas: AsyncIterator<unknown>,
): AsyncGenerator<string[]> {
  const toEvent = (fields: object) =>
    writeEvent({ data: { ...head, object: 'chat.completion.chunk', ...fields } })
  const toChunk = (delta: object, finish_reason: string | null = null) =>
    toEvent({ choices: [{ index: 0, delta, finish_reason }] })
  yield [toChunk({ role: 'assistant' })]
  const gathered = new StreamedReply()
  for (let step = first; !step.done; step = await deltas.next()) {
    const content = gathered.add(step.value)
    if (content) yield [toChunk({ content })]
  }
  const reply = gathered.end()
  const { role: _, tool_calls = [], ...fields } = copyJson(reply.message)
  const calls = tool_calls?.map((call, index) => toChunk({ tool_calls: [{ index, ...call }] }))
  const usage = writeUsage(reply.usage)
  yield [
    ...(Object.keys(fields).length > 0 ? [toChunk(fields)] : []),
    ...(calls ?? []),
    toChunk({}, toFinishReason(reply)),
    ...(usage ? [toEvent({ choices: [], usage })] : []),
    DONE.raw,
  ]
}

function withFacts(head: object, { id, model }: Partial<ModelReply> = {}): object {
  return { ...head, ...(id && { id }), ...(model && { model }) }
}

function toFinishReason({ finishReason, message }: ModelReply): string {
  return finishReason ?? (message.tool_calls?.length ? 'tool_calls' : 'stop')
}

function writeUsage(usage: Usage | undefined): OpenAI.CompletionUsage | undefined {
  if (!usage) return undefined
  const { inputTokens = 0, outputTokens = 0, totalTokens = inputTokens + outputTokens } = usage
  const counts = { prompt_tokens: inputTokens, completion_tokens: outputTokens }
  return { ...usage.details, ...counts, total_tokens: totalTokens }
}
