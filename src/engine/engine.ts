/** An engine's rails and settings, and what its callers ask of them. */
import { declareRequests } from '../telemetry/metrics.js'
import { validate } from '../util/validate.js'
import { RAIL_TYPES, type RailType } from '../verdict/outcome.js'
import { Memory } from './memory.js'
import { optionsSchema } from './options.js'
import { type ConfiguredRail, groupRails, type RailGroups, toRailGroups } from './rail-groups.js'
import { Slots } from './slots.js'
import { planStreams } from './streaming/plan.js'
import type { Model, RailsOptions } from './types.js'

export type Engine = ReturnType<typeof configure>

export function configure(options: RailsOptions) {
  const { parallel, speculative, refusedTurns, refusal, streaming, queue } = validate(
    optionsSchema,
    options,
    'createRails',
  )
  const rails: Record<RailType, RailGroups> = {
    input: groupRails('input', options.input),
    output: groupRails('output', options.output),
    tool_call: groupRails('tool_call', listCallRails(options)),
    tool_result: groupRails('tool_result', options.toolResult),
  }
  const model: Model | undefined = options.model
  if (model) declareRequests()
  return {
    model,
    rails,
    onAsk: options.onAsk,
    parallel,
    speculative,
    refusedTurns,
    refusal,
    streaming,
    plan: planStreams(rails.output, streaming),
    memory: new Memory(),
    concurrency: queue.concurrency,
    slots: new Slots(queue),
  }
}

/** A key that the model writes must not reach a tool either. */
function listCallRails({ toolCall = [], output = [] }: RailsOptions) {
  const isListed = (name: string) =>
    toolCall.some((rail) => rail.name === name && rail.detection?.checksCalls)
  return [
    ...toolCall,
    ...output.filter(({ name, detection }) => detection?.checksCalls && !isListed(name)),
  ]
}

export function listRestoring({ rails }: Engine): ConfiguredRail[] {
  return [...rails.tool_result.restoring, ...rails.input.restoring]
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
  return checksReplies(engine) || listRestoring(engine).length > 0
}

const NO_RAILS = toRailGroups([])

/** `engine` with the rails of these types alone, or what `select` makes of them. It shares the queue. */
export function withRails(
  engine: Engine,
  types: readonly RailType[],
  select?: (rails: readonly ConfiguredRail[]) => ConfiguredRail[],
): Engine {
  const rails = { ...engine.rails }
  for (const type of RAIL_TYPES) {
    if (!types.includes(type)) rails[type] = NO_RAILS
    else if (select) rails[type] = toRailGroups(select(rails[type].all))
  }
  const isSame = rails.output === engine.rails.output
  return {
    ...engine,
    rails,
    plan: isSame ? engine.plan : planStreams(rails.output, engine.streaming),
  }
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
