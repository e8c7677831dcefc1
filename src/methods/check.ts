import { joinTextParts, type Message } from '../content/messages.js'
import { toRole } from '../content/prompt.js'
import { currentContext } from '../context/manager.js'
import { type Engine, hasRails, withRails } from '../engine/engine.js'
import { type CallOptions, GuardedCall } from '../engine/guarded-call.js'
import { checkSchema } from '../engine/schemas.js'
import type { CheckRequest, CheckResult } from '../engine/types.js'
import { copyJson } from '../util/json.js'
import { validate } from '../util/validate.js'
import { unreadable } from '../verdict/fault.js'
import { RAIL_TYPES, type RailType } from '../verdict/outcome.js'
import { readReply, writeBack } from './reply.js'
import { readCallerRequest, toCallOptions } from './request.js'

const TYPES: Record<ReturnType<typeof toRole>, readonly RailType[]> = {
  user: ['input'],
  system: [],
  tool: ['tool_result'],
  assistant: ['tool_call', 'output'],
}

export async function check(
  engine: Engine,
  request: CheckRequest,
  options?: CallOptions,
): Promise<CheckResult> {
  const { messages: given, types: asked } = validate(checkSchema, request, 'check')
  const readsSystem = engine.rails.input.all.some(({ roles }) => roles?.includes('system'))
  const listTypes = ({ role }: Message) =>
    readsSystem && toRole(role) === 'system' ? TYPES.user : TYPES[toRole(role)]
  const last = given.at(-1) as Message
  const byDefault = last.role === 'assistant' ? RAIL_TYPES : [...TYPES.tool, ...TYPES.user]
  const types = asked ?? byDefault
  const isChecked = (message: Message) => listTypes(message).some((type) => types.includes(type))
  // A check that would look at nothing is refused, since `passed` would be a false answer.
  if (!(asked ? given : [last]).some(isChecked)) {
    const problem = asked
      ? `none has a role that ${[...new Set(asked)].join(' or ')} rails check`
      : `the last one is a ${last.role} message, which no rail checks`
    throw unreadable(`check: messages: ${problem}`)
  }

  // An assistant's message at the end is a reply, or a prefill. Its turn may have been checked, or may not.
  const endsInReply = !asked && last.role === 'assistant'
  const isForOutput = endsInReply && TYPES.assistant.some((type) => hasRails(engine, type))
  const { prompt, messages } = readCallerRequest(isForOutput ? given.slice(0, -1) : given)
  if (isForOutput) messages.push(copyJson(last))
  const call = new GuardedCall(withRails(engine, types), 'check', currentContext(), {
    ...toCallOptions(request),
    ...options,
  })
  return call.run(async () => {
    const { block } = await call.input(prompt, {
      findsTurns: asked !== undefined,
      mayIgnoreEdits: true,
      mayBeChecked: endsInReply,
    })
    const at = messages.findLastIndex(
      (message) => message.role === 'assistant' && isChecked(message),
    )
    if (!block && at >= 0) {
      await call.begin(
        { messages: prompt.messages.slice(0, at), hasHiddenText: false },
        given.slice(0, at) as Message[],
      )
      writeBack(await call.output(readReply(messages[at] as Message)))
    }
    const checked = messages.findLast(isChecked) as Message
    const result = await call.end(joinTextParts(checked) || checked.refusal || '')
    return Object.assign(result, { messages })
  })
}
