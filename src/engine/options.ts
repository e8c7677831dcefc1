/** What `createRails` and a rail accept. */
import { z } from 'zod'
import type { Json } from '../util/json.js'
import { aFunction, aName } from '../util/validate.js'

const orUnlimited = (limit: z.ZodNumber, message: string) =>
  z.custom<number>(
    (value) => value === Number.POSITIVE_INFINITY || limit.safeParse(value).success,
    `expected ${message}, or Infinity`,
  )
const count = (min: number) => orUnlimited(z.int().min(min), `a whole number from ${min}`)
/** A longer delay overflows `setTimeout`, which then fires at once. */
export const delay = orUnlimited(
  z
    .number()
    .positive()
    .max(2 ** 31 - 1),
  'milliseconds above 0 and below 2^31',
)

export const policyShape = {
  scope: z.enum(['turn', 'history']).optional(),
  mode: z.enum(['enforce', 'monitor']).optional(),
  onError: z.enum(['block', 'allow']).optional(),
  timeoutMs: delay.optional(),
  contextSize: z.int().min(0).optional(),
  roles: z
    .array(z.enum(['user', 'system', 'assistant', 'tool']))
    .min(1, 'expected at least one role')
    .optional(),
  version: aName.optional(),
  capture: z.enum(['flagged', 'all']).optional(),
}

export const modelSchema = z.object({
  name: aName,
  provider: z.string().optional(),
  generate: aFunction(),
  stream: aFunction().optional(),
})

export const railShape = { rewrites: z.boolean().optional(), ...policyShape }
const railsSchema = z.array(z.object({ name: aName, check: aFunction(), ...railShape })).optional()

export const DEFAULT_REFUSAL = {
  blocked: "Sorry, I can't help with that.",
  failed: 'Sorry, a safety check could not be completed. Please try again.',
}

const refusalSchema = z.strictObject({
  blocked: z.string().default(DEFAULT_REFUSAL.blocked),
  failed: z.string().default(DEFAULT_REFUSAL.failed),
})

export const optionsSchema = z
  .strictObject({
    model: modelSchema.optional(),
    input: railsSchema,
    output: railsSchema,
    toolCall: railsSchema,
    toolResult: railsSchema,
    onAsk: aFunction().optional(),
    maskKey: z.string().trim().min(1, 'expected a secret').optional(),
    store: z
      .custom(
        (store: Json) => typeof store?.get === 'function' && typeof store.set === 'function',
        'expected a Keyv, or an object with get and set',
      )
      .optional(),
    parallel: z.boolean().default(false),
    speculative: z.boolean().default(false),
    refusedTurns: z.enum(['drop', 'keep']).default('drop'),
    refusal: z.preprocess(
      (value = {}) => (typeof value === 'string' ? { blocked: value } : value),
      refusalSchema,
    ),
    streaming: z
      .strictObject({
        chunkSize: count(1).optional(),
        contextSize: z.int().min(0).default(50),
        streamFirst: z.boolean().default(false),
        idleTimeoutMs: delay.default(300_000),
      })
      .prefault({}),
    queue: z
      .strictObject({ concurrency: count(1).default(256), maxWaiting: count(0).default(256) })
      .prefault({}),
  })
  .refine(
    ({ streaming, output }) =>
      !(streaming.streamFirst && output?.some((rail) => rail.rewrites && rail.mode !== 'monitor')),
    {
      path: ['streaming', 'streamFirst'],
      message: 'cannot go with an output rail that rewrites: the text would have left already',
    },
  )
