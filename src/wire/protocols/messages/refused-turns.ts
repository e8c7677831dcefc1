/**
 * Lets a thread that the provider holds go on after a block. The refusal has an ID of railtrace's own,
 * which names the message before it and the tool calls that still need a result.
 */
import { parseExact, stringifyExact } from '../../../content/exact-json.js'
import { WITHHELD } from '../../../engine/checks/apply.js'
import type { Facts } from '../../../engine/facts.js'
import { type Json, toList } from '../../../util/json.js'
import { readRefusalId, toRefusalId } from '../refusal-ids.js'

/** Makes the refusal's ID, and remembers the refused turn under it. `reply` is the provider's, if it was asked. */
export function noteRefusal(
  { thread, diagnostics, messages }: Json,
  reply: Json,
  text: string,
  facts: Facts,
): string {
  if (reply?.id && !thread) return reply.id
  const previous = (thread ?? diagnostics)?.previous_message_id
  const owed = toList(thread && previous && messages?.[0]?.content).flatMap(
    (block) => block.tool_use_id ?? [],
  )
  const id = toRefusalId('msg', owed, previous)
  // A turn with nothing but the blocked text has nothing to keep.
  const isLone =
    !reply && messages?.length === 1 && owed.length === 0 && toList(messages[0].content).length <= 1
  if (thread && !isLone)
    facts.set(
      'refused turn',
      [id],
      stringifyExact([...toList(messages), { role: 'assistant', content: text }]),
    )
  // A stream may have given the provider's ID before its block.
  if (reply?.id) facts.set('refusal', [reply.id], id)
  return id
}

/** Makes a request that follows a refusal one that the provider can take. Returns whether that changed it. */
export function resumeAfterRefusal(body: Json, facts: Facts): boolean {
  const findOwn = ({ previous_message_id: id }: { previous_message_id?: string }) =>
    id ? readRefusalId('msg', facts.get('refusal', id) ?? id) : undefined
  const [compared, continued] = [findOwn(body.diagnostics ?? {}), findOwn(body.thread ?? {})]
  if (compared) body.diagnostics.previous_message_id = compared.previous ?? null
  if (!continued) return Boolean(compared)
  const { id, owed, previous } = continued
  body.thread = previous ? { ...body.thread, previous_message_id: previous } : { type: 'create' }

  const answered = toList(body.messages[0]?.content).map((block) => block?.tool_use_id)
  const content = owed
    .filter((call) => !answered.includes(call))
    .map((tool_use_id) => ({ type: 'tool_result', tool_use_id, content: WITHHELD }))
  const kept = content.length === owed.length && facts.get<string>('refused turn', id)
  if (kept) body.messages = [...parseExact(kept), ...body.messages]
  else if (content.length > 0) body.messages.unshift({ role: 'user', content })
  return true
}
