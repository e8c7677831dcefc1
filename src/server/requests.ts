/** What clients may ask for. */
import { z } from 'zod'
import { idProblem } from '../context/valid-id.js'
import { messagesSchema, railTypesSchema } from '../engine/schemas.js'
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

const messages = z
  .array(z.unknown())
  .max(MAX_MESSAGES, `expected at most ${MAX_MESSAGES} messages`)
  .pipe(messagesSchema as z.ZodType<z.output<typeof messagesSchema>, unknown[]>)

const common = {
  messages,
  model: z.unknown().optional(),
  user: z.unknown().optional(),
  safety_identifier: z.unknown().optional(),
}

export const checksSchema = z.object({
  ...common,
  guardrails: guardrails({ rail_types: railTypesSchema.nullish() }),
})

export const completionsSchema = z.looseObject({
  ...common,
  guardrails: guardrails({}),
  stream: z.boolean().nullish(),
  stream_options: z.looseObject({ include_usage: z.boolean().nullish() }).nullish(),
  n: z.int().min(1).nullish(),
  modalities: z.array(z.string()).nullish(),
  tools: z.array(z.looseObject({})).nullish(),
})

export type ChecksBody = z.output<typeof checksSchema>
type CompletionsBody = z.output<typeof completionsSchema>

/** Refuses what would make the model write something that no rail sees. */
export function assertCheckable(body: CompletionsBody): void {
  const unchecked = {
    'n above 1': (body.n ?? 1) > 1,
    logprobs: body.logprobs || body.top_logprobs,
    'functions (use tools)': body.functions,
    'audio output': body.audio || body.modalities?.includes('audio'),
    'a custom tool': body.tools?.some(({ type }) => type === 'custom'),
  }
  const [feature] = Object.entries(unchecked).find(([, asked]) => asked) ?? []
  if (feature) {
    throw new HttpError(
      400,
      'unchecked_feature',
      `Not supported, since rails cannot check it: ${feature}.`,
    )
  }
}
