import { z } from 'zod'
import { type Message, toAssistantMessage } from '../content/messages.js'
import { Vault } from '../content/vault.js'
import { type Engine, hasRails } from '../engine/engine.js'
import type { CheckResult, CheckTextsOptions } from '../engine/types.js'
import { forEachAtOnce } from '../util/at-once.js'
import { aKeyword, validate } from '../util/validate.js'
import { RAIL_TYPES, type RailType } from '../verdict/outcome.js'
import { check } from './check.js'

/** Enough to hide a service's latency, and too few to fill the queue that other requests need. */
const MAX_AT_ONCE = 16

const argumentsSchema = z.object({
  texts: z.array(z.string()),
  options: z.strictObject({
    type: aKeyword(RAIL_TYPES).default('input'),
    context: z.unknown().optional(),
    signal: z.instanceof(AbortSignal).optional(),
  }),
})

export async function checkTexts(
  engine: Engine,
  texts: readonly string[],
  options: CheckTextsOptions = {},
) {
  const { type, ...rest } = validate(argumentsSchema, { texts, options }, 'checkTexts').options
  if (!hasRails(engine, type)) {
    const others = RAIL_TYPES.filter((other) => hasRails(engine, other))
    // `passed` would be a false answer.
    if (others.length > 0)
      throw new TypeError(
        `railtrace: checkTexts: no rail applies to the type ${type}: give the type ${others.join(' or ')}`,
      )
  }
  const results: CheckResult[] = []
  // The texts may end up in one prompt, where two values must not have one token.
  const vault = new Vault()
  await forEachAtOnce(texts, Math.min(MAX_AT_ONCE, engine.concurrency), async (text, at) => {
    const result = await check(
      engine,
      {
        ...rest,
        messages: [toLoneMessage(type, text)],
        types: [type],
      },
      { vault },
    )
    const json =
      result.status !== 'blocked' && result.messages[0]?.tool_calls?.[0]?.function.arguments
    results[at] = typeof json === 'string' ? Object.assign(result, { content: json }) : result
  })
  return results
}

export function toLoneMessage(type: RailType, content: string, name = ''): Message {
  if (type !== 'tool_call') return { role: ROLES[type], content }
  return toAssistantMessage('', [
    { id: '', type: 'function', function: { name, arguments: content } },
  ])
}

const ROLES = { input: 'user', output: 'assistant', tool_result: 'tool' } as const
