import { z } from 'zod'
import { aFunction, aName, validate } from '../util/validate.js'
import type { RailType } from '../verdict/outcome.js'
import { Admission } from './admission.js'
import type { Model, Rail, RailsOptions } from './types.js'

/** A rail with its defaults filled in. */
export interface ConfiguredRail {
  /** The user's own object, so that `check` keeps its `this`. */
  readonly source: Rail
  readonly name: string
  readonly rewrites: boolean
  readonly scope: 'turn' | 'history'
  readonly mode: 'enforce' | 'monitor'
  readonly onError: 'block' | 'allow'
  readonly timeoutMs: number
}

/** The rails of one type, in the two groups in which they run. */
export interface Stage {
  readonly rewriting: readonly ConfiguredRail[]
  readonly judging: readonly ConfiguredRail[]
}

export type Engine = ReturnType<typeof configure>

const orUnlimited = (limit: z.ZodNumber, message: string) =>
  z.custom<number>(
    (value) => value === Number.POSITIVE_INFINITY || limit.safeParse(value).success,
    `expected ${message}, or Infinity`,
  )
const count = (min: number) => orUnlimited(z.int().min(min), `a whole number from ${min}`)
/** A longer delay overflows `setTimeout`, which then fires at once. */
const delay = orUnlimited(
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
}

export const modelSchema = z.object({
  name: aName,
  provider: z.string().optional(),
  generate: aFunction(),
  stream: aFunction().optional(),
})

const railsSchema = z
  .array(
    z.object({ name: aName, check: aFunction(), rewrites: z.boolean().optional(), ...policyShape }),
  )
  .optional()

const refusalSchema = z.strictObject({
  blocked: z.string().default("Sorry, I can't help with that."),
  failed: z.string().default('Sorry, a safety check could not be completed. Please try again.'),
})

const optionsSchema = z
  .strictObject({
    model: modelSchema.optional(),
    input: railsSchema,
    output: railsSchema,
    toolCall: railsSchema,
    toolResult: railsSchema,
    parallel: z.boolean().default(false),
    speculative: z.boolean().default(false),
    refusal: z.preprocess(
      (value = {}) => (typeof value === 'string' ? { blocked: value } : value),
      refusalSchema,
    ),
    streaming: z
      .strictObject({
        chunkSize: count(1).default(200),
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

export function configure(options: RailsOptions) {
  const { parallel, speculative, refusal, streaming, queue } = validate(
    optionsSchema,
    options,
    'createRails',
  )
  const stages: Record<RailType, Stage> = {
    input: stageOf(options.input),
    output: stageOf(options.output),
    tool_call: stageOf(options.toolCall),
    tool_result: stageOf(options.toolResult),
  }
  const model: Model | undefined = options.model
  return {
    model,
    stages,
    parallel,
    speculative,
    refusal,
    streaming,
    admission: new Admission(queue),
  }
}

function stageOf(sources: readonly Rail[] = []): Stage {
  const rails = sources.map((source): ConfiguredRail => {
    const {
      name,
      rewrites = false,
      mode = 'enforce',
      onError = 'block',
      timeoutMs = 30_000,
    } = source
    // Clients resend old turns as they were typed, so a masking rail has to see them again.
    const scope = source.scope ?? (rewrites ? 'history' : 'turn')
    return { source, name, rewrites, scope, mode, onError, timeoutMs }
  })
  return {
    rewriting: rails.filter((rail) => rail.rewrites),
    judging: rails.filter((rail) => !rail.rewrites),
  }
}

export function hasRails({ stages }: Engine, type: RailType): boolean {
  return stages[type].rewriting.length + stages[type].judging.length > 0
}
