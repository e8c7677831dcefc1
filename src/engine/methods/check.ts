import { assertReadable } from '../../content/message-text.js'
import { joinTextParts, type Message } from '../../content/messages.js'
import { currentContext } from '../../context/manager.js'
import { validate } from '../../util/validate.js'
import { unreadable } from '../../verdict/fault.js'
import { listRailTypes, selectRailTypes } from '../checks/turns.js'
import { GuardedCall } from '../guarded-call.js'
import type { Engine } from '../options.js'
import { checkSchema } from '../schemas.js'
import type { CheckRequest, CheckResult } from '../types.js'

export async function check(engine: Engine, request: CheckRequest): Promise<CheckResult> {
  const { messages, types: asked } = validate(checkSchema, request, 'check')
  const types = selectRailTypes(messages, asked)
  // A check that would look at nothing is refused, since `passed` would be a false answer.
  if (types.length === 0) {
    const problem = asked
      ? `none has a role that ${[...new Set(asked)].join(' or ')} rails check`
      : `the last one is a ${messages.at(-1)?.role} message, which no rail checks`
    throw unreadable(`check: messages: ${problem}`)
  }
  const last = messages.findLastIndex((message) =>
    listRailTypes(message).some((type) => types.includes(type)),
  )
  assertReadable(messages[last] as Message)

  const call = new GuardedCall(engine, 'check', currentContext(), request)
  await call.run(() => call.check(messages, types))
  return call.result(joinTextParts(call.messages[last] as Message))
}
