/**
 * Lets a conversation that the provider holds go on after a block. The provider has either never
 * seen the refused turn, or has a reply that must not be continued. So the refusal has an ID of
 * railtrace's own, which names the turn before it and the tool calls that still need an output.
 */
import { randomUUID } from 'node:crypto'
import { parseExact, stringifyExact } from '../../../content/exact-json.js'
import { joinTextParts } from '../../../content/messages.js'
import { WITHHELD } from '../../../engine/checks/apply.js'
import type { Facts } from '../../../engine/facts.js'
import { type Json, toList } from '../../../util/json.js'
import type { Around } from '../../protocol.js'
import { readRefusalId, toRefusalId } from '../refusal-ids.js'
import { describeCall } from './items.js'

const OWN_MESSAGE = 'msg_railtrace_'
/** An image of one pixel. */
const BLANK = 'data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=='
const OUTPUTS: Record<string, object> = {
  shell_call_output: {
    output: [{ stdout: WITHHELD, stderr: '', outcome: { type: 'exit', exit_code: 1 } }],
  },
  apply_patch_call_output: { output: WITHHELD, status: 'failed' },
  computer_call_output: { output: { type: 'computer_screenshot', image_url: BLANK } },
}

type Owed = [type: string, callId: string]

export function toOwnMessageId(): string {
  return OWN_MESSAGE + randomUUID().slice(-12)
}

export function findConversation({ conversation }: Json): unknown {
  return conversation?.id ?? conversation
}

/** Whether an event, or a whole reply, shows that the provider has added the request to its conversation. */
export function isTaken({ type, object }: Json): boolean {
  return object === 'response' || /^response\.(?:output_item|completed|incomplete)/.test(type)
}

/** Forgets a conversation's refused turn once the provider has taken it, so that it is not sent again. */
export function noteAnswer(data: Json, request: Json, facts: Facts): void {
  const conversation = isTaken(data) && findConversation(request)
  if (conversation && facts.get('refused turn', conversation))
    facts.set('refused turn', [conversation], '')
}

/** Makes the refusal's ID, and remembers the refused turn under it. `reply` is the provider's, if it was asked. */
export function noteRefusal(request: Json, reply: Json, text: string, facts: Facts): string {
  const items =
    typeof request.input === 'string'
      ? [{ role: 'user', content: request.input }]
      : toList(request.input)
  const previous = request.previous_response_id
  const made = new Set(
    items.filter((item) => /_call$/.test(item?.type)).map(({ call_id }) => call_id),
  )
  const owed = items
    .filter((item) => previous && /_call_output$/.test(item?.type) && !made.has(item.call_id))
    .map(({ type, call_id }): Owed => [type, call_id])
  const id = toRefusalId('resp', owed, previous)

  // A turn with nothing but the blocked text has nothing to keep.
  const isLone =
    !reply && items.length === 1 && items[0].role === 'user' && toList(items[0].content).length <= 1
  const turn = isLone ? [] : [...items, { role: 'assistant', content: text }]
  const conversation = findConversation(request)
  if (conversation) {
    // A conversation has the request and its reply already, once the provider was asked.
    const unanswered = toList(reply?.output).filter((item) => describeCall(item)?.hasRun === false)
    const outputs = unanswered.map(({ type, call_id }) => toOutput([`${type}_output`, call_id]))
    facts.set('refused turn', [conversation], stringifyExact(reply ? outputs : turn))
  } else if (request.store !== false) facts.set('refused turn', [id], stringifyExact(turn))
  // A stream may have given the provider's ID before its block.
  if (reply?.id && !conversation) facts.set('refusal', [reply.id], id)
  return id
}

/** Makes a request that follows a refusal one that the provider can take. Returns whether that changed it. */
export function resumeAfterRefusal(body: Json, { facts, refusal }: Around): boolean {
  const isChanged = hideOwnItems(toList(body.input), refusal)
  const conversation = findConversation(body)
  const id =
    body.previous_response_id &&
    (facts.get('refusal', body.previous_response_id) ?? body.previous_response_id)
  const own = readRefusalId('resp', id)
  const kept =
    own || conversation ? facts.get<string>('refused turn', own ? id : conversation) : undefined
  if (!own && !kept) return isChanged
  if (own) body.previous_response_id = own.previous

  const owed: Json[] = own?.owed.filter(Array.isArray) ?? []
  const items =
    typeof body.input === 'string' ? [{ role: 'user', content: body.input }] : toList(body.input)
  const isAnswered = ({ type, call_id }: Json) =>
    call_id && items.some((item) => item.type === type && item.call_id === call_id)
  const turn = (kept ? parseExact(kept) : owed.map(toOutput)).filter(
    (item: Json) => !isAnswered(item),
  )
  if (turn.length > 0) body.input = [...turn, ...items]
  return true
}

function toOutput([type, call_id]: Owed) {
  return { type, call_id, output: WITHHELD, ...OUTPUTS[type] }
}

/** The provider does not know the IDs of railtrace's refusals. The AI SDK sends only a reference to one. */
function hideOwnItems(items: Json[], refusal: string): boolean {
  let [isRefused, isChanged] = [false, false]
  for (let at = items.length - 1; at >= 0; at--) {
    const item = items[at]
    const isOwn = String(item?.id).startsWith(OWN_MESSAGE)
    // The provider's copy of a reply that was blocked in mid-stream has all its text.
    isRefused =
      isOwn ||
      (isRefused && (item.role === 'assistant' || /^(?:item_reference|reasoning)$/.test(item.type)))
    if (!isRefused) continue
    const said = typeof item.content === 'string' ? item.content : joinTextParts(item)
    const content = said || (isOwn && (item.content?.[0]?.refusal ?? refusal))
    items.splice(at, 1, ...(content ? [{ role: 'assistant', content }] : []))
    isChanged = true
  }
  return isChanged
}
