/** What clients may ask for. */
import { z } from 'zod'
import { idProblem } from '../context/valid-id.js'
import { messagesSchema, railTypesSchema } from '../engine/schemas.js'
import { firstIssue } from '../util/validate.js'
import { HttpError } from './errors.js'

/** A short thread ID is easy to guess, or to share with a stranger by accident. */
const MIN_THREAD_ID = 16
/** Each message can cost a check per rail. */
const MAX_MESSAGES = 10_000

const threadId = z.custom<string>((id) => !idProblem(id, MIN_THREAD_ID), {
  error: ({ input }) => idProblem(input, MIN_THREAD_ID),
})

/** Zod's own message for an unknown key would repeat it. */
function guardrails<S extends z.ZodRawShape>(more: S) {
  const shape = {
    thread_id: threadId.nullish(),
    log: z.boolean().nullish(),
    config_id: z.string().nullish(),
    ...more,
  }
  const error = `expected an object with no keys but ${Object.keys(shape).join(', ')}`
  return z.strictObject(shape, { error }).nullish()
}

const atMost = (list: unknown) => !Array.isArray(list) || list.length <= MAX_MESSAGES
export const boundedList = z
  .unknown()
  .refine(atMost, `expected at most ${MAX_MESSAGES} messages`)
  .optional()

/** The fields that the server reads on any route. A provider checks the rest for itself. */
export const requestSchema = z.object({
  messages: boundedList,
  input: boundedList,
  model: z.unknown().optional(),
  user: z.unknown().optional(),
  safety_identifier: z.unknown().optional(),
  metadata: z.unknown().optional(),
  guardrails: guardrails({}),
})

export const checksSchema = requestSchema.extend({
  messages: boundedList.pipe(messagesSchema),
  guardrails: guardrails({ rail_types: railTypesSchema.nullish() }),
})

/** For an engine's `Model`, which may rely on the types of what it gets. */
export const modelRequestSchema = z.looseObject({
  messages: messagesSchema,
  stream: z.boolean().nullish(),
  stream_options: z.looseObject({ include_usage: z.boolean().nullish() }).nullish(),
  n: z.int().min(1).nullish(),
  tools: z.array(z.looseObject({})).nullish(),
})

export function parseRequest<T>(schema: z.ZodType<T>, json: unknown): T {
  const parsed = schema.safeParse(json)
  if (!parsed.success) throw new HttpError(422, 'invalid_request', firstIssue(parsed.error))
  return parsed.data
}
