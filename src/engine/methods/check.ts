import { currentContext } from '../../context/manager.js'
import { validate } from '../../util/validate.js'
import { type Message, textOf } from '../../verdict/messages.js'
import { RAIL_TYPES, type RailType } from '../../verdict/outcome.js'
import { Exchange } from '../exchange.js'
import type { Engine } from '../options.js'
import { checkSchema } from '../schemas.js'
import { passOf, runStage } from '../checks/run-rails.js'
import { turnStart, typeOfRole } from '../checks/targets.js'
import type { CheckRequest, CheckResult } from '../types.js'

export async function check(engine: Engine, request: CheckRequest): Promise<CheckResult> {
  const { messages, types: asked } = validate(checkSchema, request, 'check')
  const problem = nothingToCheck(messages, asked)
  if (problem) throw new TypeError(`railtrace: check: ${problem}`)
  const types = typesToRun(messages, asked)

  const exchange = new Exchange(engine, 'check', currentContext(), request)
  return await exchange.run(async () => {
    for (const type of types) {
      const turn = turnStart(messages, (message) => typesOf(message).includes(type))
      await runStage(passOf(exchange, type, messages, turn))
    }
    const last = messages.findLast((message) =>
      typesOf(message).some((type) => types.includes(type)),
    )
    return exchange.result(messages, textOf(last ?? {}))
  })
}

/** A check that would look at nothing is refused, since `passed` would be a false answer. */
export function nothingToCheck(
  messages: readonly Message[],
  asked?: readonly RailType[],
): string | undefined {
  if (typesToRun(messages, asked).length > 0) return undefined
  return asked
    ? `messages: none has a role that ${[...new Set(asked)].join(' or ')} rails check`
    : `messages: the last one is a ${messages.at(-1)?.role} message, which no rail checks`
}

function typesToRun(
  messages: readonly Message[],
  asked: readonly RailType[] | undefined,
): RailType[] {
  const present = new Set((asked ? messages : messages.slice(-1)).flatMap(typesOf))
  return RAIL_TYPES.filter((type) => present.has(type) && (!asked || asked.includes(type)))
}

function typesOf({ role }: Message): RailType[] {
  if (role === 'assistant') return ['tool_call', 'output']
  const type = typeOfRole(role)
  return type ? [type] : []
}
