/** The shapes of what callers and models hand to the engine. */
import { z } from 'zod'
import type { Message } from '../content/messages.js'
import { aKeyword } from '../util/validate.js'
import { RAIL_TYPES } from '../verdict/outcome.js'
import type { Usage } from '../verdict/record.js'

const partSchema = z
  .looseObject({ type: z.string(), text: z.string().nullish() })
  .refine((part) => part.text !== undefined || part.type.trim().toLowerCase() !== 'text')

const contentSchema = z
  .union([z.string(), z.array(partSchema)], {
    error: 'expected a string, null, or an array of parts such as { type: "text", text: "…" }',
  })
  .nullish()

/** Some providers give every part a `text`, if only `null`. */
const replyContentSchema = z
  .union([z.string(), z.array(z.looseObject({ type: z.string(), text: z.string().nullish() }))])
  .nullish()

/** A custom tool call has no `function`. */
const toolCallSchema = z.looseObject({
  function: z.looseObject({ name: z.string(), arguments: z.string().nullish() }).optional(),
})

const messageSchema = z.looseObject({
  role: aKeyword(['system', 'developer', 'user', 'assistant', 'tool', 'function']),
  content: contentSchema,
  tool_calls: z.array(toolCallSchema).nullish(),
})

export const messagesSchema = z
  .array(messageSchema)
  .min(1, 'expected at least one message') as z.ZodType<Message[]>

export const railTypesSchema = z
  .array(aKeyword(RAIL_TYPES))
  .min(1, 'expected at least one rail type')

const requestShape = {
  messages: messagesSchema,
  signal: z.instanceof(AbortSignal).optional(),
  log: z.boolean().optional(),
  context: z.unknown().optional(),
}

export const checkSchema = z.strictObject({ ...requestShape, types: railTypesSchema.optional() })

export const generateSchema = z.strictObject({
  ...requestShape,
  params: z.record(z.string(), z.unknown()).optional(),
})

export const streamSchema = generateSchema.extend({
  source: z
    .custom<AsyncIterable<unknown>>(
      (value) => Symbol.asyncIterator in Object(value),
      'expected an async iterable',
    )
    .optional(),
})

/** Strict, or bytes and a provider's own chunks would pass for deltas that say nothing. */
export const deltaSchema = z.strictObject(
  {
    text: z.string().nullish(),
    toolCalls: z
      .array(
        z.looseObject({
          index: z.int().nullish(),
          id: z.string().nullish(),
          function: z
            .looseObject({ name: z.string().nullish(), arguments: z.string().nullish() })
            .nullish(),
        }),
      )
      .nullish(),
    id: z.string().nullish(),
    model: z.string().nullish(),
    fields: z.looseObject({ content: replyContentSchema }).nullish(),
    finishReason: z.string().nullish(),
    usage: z.custom<Usage>().nullish(),
  },
  {
    error:
      'expected a string, or an object with no keys but text, toolCalls, fields, id, model, finishReason and usage',
  },
)

export const replyMessageSchema = z.looseObject({
  content: replyContentSchema,
  refusal: z.string().nullish(),
  tool_calls: z.array(z.looseObject({})).nullish(),
})
