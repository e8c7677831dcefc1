/** A language model of the AI SDK as a judge's `Model`, by its shape alone, so that `ai` need not be loaded. */
import { z } from 'zod'
import { joinTextParts } from '../content/messages.js'
import type { Model } from '../engine/types.js'
import type { Json } from '../util/json.js'
import { aFunction } from '../util/validate.js'

export interface AiSdkModel {
  readonly modelId: string
  readonly provider: string
  doGenerate(options: never): PromiseLike<unknown>
}

export const aiSdkModelSchema = z.object({
  modelId: z.string(),
  provider: z.string(),
  doGenerate: aFunction(),
})

export function fromAiSdk(model: AiSdkModel): Model {
  return {
    name: model.modelId,
    provider: model.provider.split('.')[0],
    async generate({ messages, params, signal }) {
      const prompt = messages.map((message) => {
        const [{ role }, text] = [message, joinTextParts(message)]
        return { role, content: role === 'system' ? text : [{ type: 'text', text }] }
      })
      const { content, usage, response }: Json = await model.doGenerate({
        ...params,
        prompt,
        abortSignal: signal,
      } as never)
      const texts = content
        .filter(({ type }: Json) => type === 'text')
        .map(({ text }: Json) => text)
      // `ai` 5 has plain counts.
      const count = (tokens: Json) => (typeof tokens === 'number' ? tokens : tokens?.total)
      return {
        message: { role: 'assistant', content: texts.join('') },
        model: response?.modelId,
        usage: { inputTokens: count(usage?.inputTokens), outputTokens: count(usage?.outputTokens) },
      }
    },
  }
}
