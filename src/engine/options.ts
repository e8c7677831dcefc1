import { z } from 'zod'
import type { HoldBack } from '../content/cuts.js'
import type { Role } from '../content/targets.js'
import { declareRail, declareRequests } from '../telemetry/metrics.js'
import { findUntraced } from '../telemetry/trace-rail.js'
import { readIfValid, warnOfMisspelt } from '../util/misspelt.js'
import { Pending } from '../util/pending.js'
import { aFunction, aName, validate } from '../util/validate.js'
import { RAIL_TYPES, type RailDirection, type RailType, toDirection } from '../verdict/outcome.js'
import { type DetectorTraits, detectors } from './detectors.js'
import { Slots } from './slots.js'
import type { Model, Rail, RailsOptions } from './types.js'

/** A rail with its defaults filled in. */
export interface ConfiguredRail {
  readonly check: Rail['check']
  /** The checks of a monitor that are under way. */
  readonly running: Pending
  readonly name: string
  readonly detector: DetectorTraits | undefined
  readonly roles: readonly Role[]
  readonly contextSize: number | undefined
  readonly version: string | undefined
  readonly capture: Rail['capture']
  readonly rewrites: boolean
  readonly scope: 'turn' | 'history'
  readonly mode: 'enforce' | 'monitor'
  readonly onError: 'block' | 'allow'
  readonly timeoutMs: number
}

/** The rails of one type. */
interface RailGroups {
  /** In the order in which they run: those that rewrite, the other monitors, and the rest. */
  readonly all: readonly ConfiguredRail[]
  readonly nonRewriting: readonly ConfiguredRail[]
  /** Whether any of them is no monitor. */
  readonly enforces: boolean
  /** Whether any such rail rewrites. */
  readonly rewrites: boolean
  /** Whether any such rail's masks are restored. */
  readonly restores: boolean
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
  contextSize: z.int().min(0).optional(),
  roles: z
    .array(z.enum(['user', 'system', 'assistant']))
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

const railShape = { rewrites: z.boolean().optional(), ...policyShape }
const LATER_FIELDS = ['contextSize', 'roles', 'version', 'capture'] as const
const railsSchema = z
  .array(
    z
      .object({ name: aName, check: aFunction(), ...railShape })
      .omit({ contextSize: true, roles: true, version: true, capture: true }),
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
    refusedTurns: z.enum(['drop', 'keep']).default('drop'),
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
  const { parallel, speculative, refusedTurns, refusal, streaming, queue } = validate(
    optionsSchema,
    options,
    'createRails',
  )
  const rails: Record<RailType, RailGroups> = {
    input: groupRails('input', options.input),
    output: groupRails('output', options.output),
    tool_call: groupRails('tool_call', options.toolCall),
    tool_result: groupRails('tool_result', options.toolResult),
  }
  const model: Model | undefined = options.model
  if (model) declareRequests()
  return {
    model,
    rails,
    parallel,
    speculative,
    refusedTurns,
    refusal,
    streaming,
    holdBack: findHoldBack(rails.output, streaming.contextSize),
    concurrency: queue.concurrency,
    slots: new Slots(queue),
  }
}

function groupRails(type: RailType, sources: readonly Rail[] = []): RailGroups {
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
    // The engine opens the span, so a check from `traceRail` runs without its own.
    const check: Rail['check'] = (input) =>
      (findUntraced(source.check) ?? source.check).call(source, input)
    declareRail({ name, type, mode })
    warnOfMisspelt(source, railShape)
    const detector = detectors().get(source.check)
    // A rail of the user's own may have had fields of these names before they meant anything.
    const {
      contextSize,
      roles = ['user'],
      version,
      capture,
    } = Object.fromEntries(
      LATER_FIELDS.map((field) => [field, readIfValid(source, field, policyShape[field])]),
    ) as Partial<Rail>
    // A reply has had its values restored, and comes back with them in the next request.
    const read = detector?.restores ? [...roles, 'assistant' as const] : roles
    const policy = { scope, mode, onError, timeoutMs, contextSize, roles: read, version, capture }
    return { check, running: new Pending(), name, detector, rewrites, ...policy }
  })
  return toGroups(rails)
}

function toGroups(rails: readonly ConfiguredRail[]): RailGroups {
  const enforcing = rails.filter(({ mode }) => mode === 'enforce')
  const monitors = rails.filter(({ mode }) => mode === 'monitor')
  const nonRewriting = [...monitors, ...enforcing].filter((rail) => !rail.rewrites)
  return {
    all: [...captureLast(rails.filter((rail) => rail.rewrites)), ...nonRewriting],
    nonRewriting,
    restores: enforcing.some((rail) => rail.detector?.restores),
    enforces: enforcing.length > 0,
    rewrites: enforcing.some((rail) => rail.rewrites),
  }
}

/** A rail that captures text goes after the masks that follow it, where that changes no verdict. */
function captureLast(rails: ConfiguredRail[]): ConfiguredRail[] {
  const isFree = rails.every(({ detector, mode }) => detector || mode === 'monitor')
  const waits = ({ capture, mode }: ConfiguredRail) => capture && (isFree || mode === 'monitor')
  return [...rails.filter((rail) => !waits(rail)), ...rails.filter(waits)]
}

/** What a stream holds back: the most that any of its rails needs. Monitors count only if they are alone. */
function findHoldBack({ all, enforces }: RailGroups, contextSize: number): HoldBack {
  const rails = all.filter(({ mode }) => mode === 'enforce' || !enforces)
  return {
    contextSize: Math.max(0, ...rails.map((rail) => rail.contextSize ?? contextSize)),
    findOpen: (text) =>
      Math.min(
        text.length,
        ...rails.map(({ detector }) => detector?.findOpen?.(text) ?? text.length),
      ),
  }
}

export function hasRails({ rails }: Engine, type: RailType): boolean {
  return rails[type].all.length > 0
}

/** Whether a rail may stop or change a request. A monitor does neither. */
export function checksRequests({ rails }: Engine): boolean {
  return rails.input.enforces || rails.tool_result.enforces
}

export function checksReplies({ rails }: Engine): boolean {
  return rails.output.enforces || rails.tool_call.enforces
}

/** `engine` with the rails of these directions alone. It shares the queue. */
export function withDirections(engine: Engine, directions: readonly RailDirection[]): Engine {
  const rails = { ...engine.rails }
  for (const type of RAIL_TYPES)
    if (!directions.includes(toDirection(type))) rails[type] = groupRails(type)
  return {
    ...engine,
    rails,
    refusedTurns: directions.includes('Input') ? engine.refusedTurns : 'keep',
  }
}

/** `engine` with what `select` makes of the rails of one type, and no others. */
export function withRails(
  engine: Engine,
  type: RailType,
  select: (rails: readonly ConfiguredRail[]) => ConfiguredRail[],
): Engine {
  const none = withDirections(engine, [])
  return { ...none, rails: { ...none.rails, [type]: toGroups(select(engine.rails[type].all)) } }
}

export const ENGINE = Symbol.for('railtrace.engine')

export function isEngine(rails: unknown): boolean {
  return ENGINE in Object(rails)
}

/** The engine behind a result of `createRails`, for the server and the middlewares. */
export function getEngine(rails: unknown, caller: string): Engine {
  const engine = (rails as { [ENGINE]?: Engine } | null | undefined)?.[ENGINE]
  if (!engine) throw new TypeError(`railtrace: ${caller}: expected the result of createRails()`)
  return engine
}
