/**
 * Lets a thread that the provider holds go on after a block. The refusal has an ID of railtrace's own,
 * which names the message before it and the tool calls that still need a result.
 */
import { randomUUID } from 'node:crypto'
import { parseExact, stringifyExact } from '../../../content/exact-json.js'
import { WITHHELD } from '../../../engine/checks/apply.js'
import type { Held } from '../../../engine/memory.js'
import { type Json, parseJson, toList } from '../../../util/json.js'

const OWN = /^msg_railtrace_[\da-f]{12}(?:\.([\w-]+)\.)?(?:_(.+))?$/s

/** Makes the refusal's ID, and remembers the refused turn under it. `reply` is the provider's, if it was asked. */
export function noteRefusal(
  { thread, diagnostics, messages }: Json,
  reply: Json,
  text: string,
  held: Held,
): string {
  if (reply?.id && !thread) return reply.id
  const previous = (thread ?? diagnostics)?.previous_message_id
  const owed = toList(thread && previous && messages?.[0]?.content).flatMap(
    (block) => block.tool_use_id ?? [],
  )
  const calls =
    owed.length > 0 ? `.${Buffer.from(JSON.stringify(owed)).toString('base64url')}.` : ''
  const id = `msg_railtrace_${randomUUID().slice(-12)}${calls}${previous ? `_${previous}` : ''}`
  // A turn with nothing but the blocked text has nothing to keep.
  const isLone =
    !reply && messages?.length === 1 && owed.length === 0 && toList(messages[0].content).length <= 1
  if (thread && !isLone)
    held.set(
      'turn',
      [id],
      stringifyExact([...toList(messages), { role: 'assistant', content: text }]),
    )
  // A stream may have given the provider's ID before its block.
  if (reply?.id) held.set('refusal', [reply.id], id)
  return id
}

/** Makes a request that follows a refusal one that the provider can take. Returns whether that changed it. */
export function resumeAfterRefusal(body: Json, held: Held): boolean {
  const findOwn = ({ previous_message_id: id }: Json) =>
    id && OWN.exec(held.get('refusal', id) ?? id)
  const [compared, continued] = [findOwn(body.diagnostics ?? {}), findOwn(body.thread ?? {})]
  if (compared) body.diagnostics.previous_message_id = compared[2] ?? null
  if (!continued) return Boolean(compared)
  const [id, calls = '', previous] = continued
  body.thread = previous ? { ...body.thread, previous_message_id: previous } : { type: 'create' }

  const answered = toList(body.messages[0]?.content).map((block) => block?.tool_use_id)
  const owed = toList(parseJson(Buffer.from(calls, 'base64url').toString()))
  const content = owed
    .filter((call) => !answered.includes(call))
    .map((tool_use_id) => ({ type: 'tool_result', tool_use_id, content: WITHHELD }))
  const kept = content.length === owed.length && held.get<string>('turn', id)
  if (kept) body.messages = [...parseExact(kept), ...body.messages]
  else if (content.length > 0) body.messages.unshift({ role: 'user', content })
  return true
}
