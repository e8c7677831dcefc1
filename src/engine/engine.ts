/** An engine's rails and settings, and what its callers ask of them. */
import { declareRequests } from '../telemetry/metrics.js'
import { validate } from '../util/validate.js'
import { RAIL_TYPES, type RailType } from '../verdict/outcome.js'
import { Cache } from './cache.js'
import { createFacts } from './facts.js'
import type { HiddenValues } from './hidden-values.js'
import { DEFAULT_REFUSAL, optionsSchema } from './options.js'
import {
  type ConfiguredRail,
  configureRails,
  isSameRail,
  type RailGroups,
  toRailGroups,
} from './rail-groups.js'
import { Slots } from './slots.js'
import { planStreams } from './streaming/plan.js'
import type { Model, RailsOptions } from './types.js'

export type Engine = ReturnType<typeof configure>

export function configure(options: RailsOptions) {
  const { parallel, speculative, refusedTurns, refusal, streaming, queue, maskKey } = validate(
    optionsSchema,
    options,
    'createRails',
  )
  const rails: Record<RailType, RailGroups> = {
    input: toRailGroups(configureRails('input', options.input)),
    output: toRailGroups(configureRails('output', options.output)),
    tool_call: toRailGroups(listCallRails(options)),
    tool_result: toRailGroups(configureRails('tool_result', options.toolResult)),
  }
  const model: Model | undefined = options.model
  if (model) declareRequests()
  return {
    model,
    rails,
    hasRemoteDetector: RAIL_TYPES.some((type) =>
      rails[type].all.some(({ detection, isLocal }) => detection && !isLocal),
    ),
    onAsk: options.onAsk,
    parallel,
    speculative,
    refusedTurns,
    refusal,
    streaming,
    plan: planStreams(rails.output, streaming),
    maskKey: maskKey ?? (process.env.RAILTRACE_MASK_KEY?.trim() || undefined),
    cache: new Cache(),
    facts: createFacts(),
    store: options.store,
    concurrency: queue.concurrency,
    slots: new Slots(queue),
  }
}

/** A key that the model writes must not reach a tool either. */
function listCallRails({ toolCall, output = [] }: RailsOptions): ConfiguredRail[] {
  const listed = configureRails('tool_call', toolCall)
  const secrets = configureRails(
    'tool_call',
    output.filter(({ detection }) => detection?.findsSecrets),
  )
  return [...listed, ...secrets.filter((rail) => !listed.some((other) => isSameRail(rail, other)))]
}

/** The rails that keep values from the model. */
export function listDataRails({ rails }: Engine): ConfiguredRail[] {
  return [...rails.tool_result.dataRails, ...rails.input.dataRails]
}

export function listTokenRails(engine: Engine): ConfiguredRail[] {
  return listDataRails(engine).filter(({ detection }) => detection?.makesTokens)
}

/** The refusal for a stopped call. The default one ends with `advice`. The user's own wording stays as it is. */
export function toRefusal({ refusal }: Engine, failed: boolean, advice: string): string {
  const kind = failed ? 'failed' : 'blocked'
  if (refusal[kind] !== DEFAULT_REFUSAL[kind]) return refusal[kind]
  return `${refusal[kind].replace(' Please try again.', '')} ${advice}`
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

/** Whether a reply may leave in another form than it came, or not at all. */
export function changesReplies(engine: Engine): boolean {
  return checksReplies(engine) || listDataRails(engine).some(({ detection }) => detection?.restores)
}

/**
 * Whether this request's reply may be changed or stopped. A call with a withheld value's token is stopped even if no
 * rail checks replies.
 */
export function changesReply(engine: Engine, values: HiddenValues | undefined): boolean {
  return (
    changesReplies(engine) || (listTokenRails(engine).length > 0 && values?.mayHaveTokens === true)
  )
}

const NO_RAILS = toRailGroups([])

const narrowed = new WeakMap<Engine, Map<unknown, Engine>>()

/** `engine` with the rails of these types alone, or what `select` makes of them. It shares the queue. */
export function withRails(
  engine: Engine,
  types: readonly RailType[],
  select?: (rails: readonly ConfiguredRail[], type: RailType) => ConfiguredRail[],
): Engine {
  const key = select ? undefined : RAIL_TYPES.filter((type) => types.includes(type)).join()
  const known = narrowed.get(engine) ?? new Map<unknown, Engine>()
  if (known.has(key)) return known.get(key) as Engine
  const rails = { ...engine.rails }
  for (const type of RAIL_TYPES) {
    if (!types.includes(type)) rails[type] = NO_RAILS
    else if (select) rails[type] = toRailGroups(select(rails[type].all, type))
  }
  const isSame = rails.output === engine.rails.output
  const made = {
    ...engine,
    rails,
    plan: isSame ? engine.plan : planStreams(rails.output, engine.streaming),
  }
  if (key !== undefined) narrowed.set(engine, known.set(key, made))
  return made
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

const enforcing = new WeakMap<Engine['rails'], string[]>()

/** The names of the rails that are no monitors. */
export function listEnforcing({ rails }: Engine): readonly string[] {
  let names = enforcing.get(rails)
  if (!names) {
    const all = Object.values(rails).flatMap(({ all }) =>
      all.filter(({ mode }) => mode === 'enforce'),
    )
    enforcing.set(rails, (names = [...new Set(all.map(({ name }) => name))]))
  }
  return names
}
