import { findEdits, moveOffsets } from '../../content/edits.js'
import { assertReadable } from '../../content/message-text.js'
import { joinTextParts, type Message } from '../../content/messages.js'
import { hasRole } from '../../content/targets.js'
import { listRailTypes, selectRailTypes } from '../../content/turns.js'
import { currentContext } from '../../context/manager.js'
import { validate } from '../../util/validate.js'
import { unreadable } from '../../verdict/fault.js'
import { checksReplies, checksRequests, type Engine } from '../engine.js'
import { GuardedCall } from '../guarded-call.js'
import { fromFieldPart, toFieldPart } from '../model/reply.js'
import { checkSchema } from '../schemas.js'
import type { CheckRequest, CheckResult } from '../types.js'

/** `onOpen` gets the call, for a caller that needs its IDs even if it fails. */
export async function check(
  engine: Engine,
  request: CheckRequest,
  onOpen?: (call: GuardedCall) => void,
): Promise<CheckResult> {
  const { messages, types: asked } = validate(checkSchema, request, 'check')
  const readsSystem = engine.rails.input.all.some(({ roles }) => roles.includes('system'))
  const listTypes = (message: Message) =>
    readsSystem && hasRole(['system'], message) ? ['input' as const] : listRailTypes(message)
  const types = selectRailTypes(messages, asked, listTypes)
  // A check that would look at nothing is refused, since `passed` would be a false answer.
  if (types.length === 0) {
    const problem = asked
      ? `none has a role that ${[...new Set(asked)].join(' or ')} rails check`
      : `the last one is a ${messages.at(-1)?.role} message, which no rail checks`
    throw unreadable(`check: messages: ${problem}`)
  }
  const isChecked = (message: Message) => listTypes(message).some((type) => types.includes(type))
  if (checksRequests(engine) || checksReplies(engine))
    assertReadable(messages.findLast(isChecked) as Message)

  const call = new GuardedCall(engine, 'check', currentContext(), request)
  onOpen?.(call)
  return call.run(async () => {
    const checked = await call.check(messages, types)
    const all = [...checked.messages]
    const at = all.findLastIndex(isReply)
    if (!checked.block && types.includes('output') && at >= 0)
      all[at] = await checkFields(call, all[at] as Message, messages.findLast(isReply) as Message)
    const result = await call.end(joinTextParts(all.findLast(isChecked) ?? {}))
    return Object.assign(result, { messages: all })
  })
}

function isReply({ role }: Message): boolean {
  return role === 'assistant'
}

/** Checks what a reply has beside its content and tool calls, such as reasoning and citations. */
async function checkFields(call: GuardedCall, reply: Message, written: Message): Promise<Message> {
  const { role: _, name: __, content, tool_calls: ___, refusal, ...rest } = reply
  // A refusal that stands alone has been checked as the text.
  const fields = Object.entries(content?.length ? { ...rest, refusal } : rest)
  const { parts } = await call.output(fields.map(([field, value]) => toFieldPart(field, value)))
  const checked: Record<string, unknown> = { ...reply }
  for (const part of parts.filter(({ changed }) => changed)) {
    const [field, value] = [part.source?.field as string, fromFieldPart(part)]
    if (value === undefined) delete checked[field]
    else checked[field] = value
  }
  checked.annotations &&= moveOffsets(
    checked.annotations,
    findEdits(joinTextParts(written), joinTextParts(reply)),
  )
  return checked as unknown as Message
}
