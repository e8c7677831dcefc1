import { MessageTexts } from '../../../content/message-texts.js'
import { joinTextParts } from '../../../content/messages.js'
import { keys, restOf } from '../../../content/places.js'
import { type Prompt, toMessageRole } from '../../../content/prompt.js'
import { CallPlace } from '../../../content/tool-calls.js'
import { isRecord, type Json, toList } from '../../../util/json.js'
import {
  addContent,
  assertContent,
  assertOneSpelling,
  readSettings,
  toRecords,
} from '../../requests.js'
import { describeCall } from './items.js'
import { isOwnMessage, skipRefusals } from './refusal.js'

const REQUEST = keys(
  'input instructions prompt model stream stream_options previous_response_id conversation tool_choice include reasoning truncation service_tier',
)
const MESSAGE = keys('role content')
const RESULT = keys('output name')
const ENVELOPE = keys('type id status')
/** Items that the provider wrote, or that list tools. */
const THE_MODELS =
  /_call$|^(?:reasoning|compaction|program(?:_output)?|mcp_(?:list_tools|approval_request)|tool_search_output|additional_tools|item_reference)$/

export function readRequest(body: Json, prompt: Prompt, refusal: string): void {
  assertOneSpelling(body, 'input', 'instructions', 'prompt')
  assertContent(body.instructions, 'instructions')
  const items = typeof (body.input ?? '') === 'string' ? [] : toRecords(body.input, 'input')
  hideOwnIds(body, prompt, refusal)
  if (body.instructions) addContent(prompt, body, 'instructions', { role: 'system' })
  if (typeof body.input === 'string') addContent(prompt, body, 'input', { role: 'user' })
  addItems(prompt, items)
  const { variables } = body.prompt ?? {}
  for (const name of isRecord(variables) ? Object.keys(variables) : []) {
    const texts = new MessageTexts('user')
    if (isRecord(variables[name])) texts.addPart([], variables[name])
    else texts.addContent(variables, name)
    prompt.addText(texts)
  }
  readSettings(body, REQUEST, prompt)
  const held = items.find(({ type }) => /^(?:item_reference|compaction)$/.test(type))
  prompt.hiddenHistory =
    body.previous_response_id ??
    body.conversation?.id ??
    body.conversation ??
    (held && String(held.id))
}

/** The provider does not know the IDs of railtrace's refusals. The AI SDK sends only a reference to one. */
function hideOwnIds(body: Json, prompt: Prompt, refusal: string): void {
  const items = toList(body.input)
  let isRefused = false
  for (let at = items.length - 1; at >= 0; at--) {
    const item = items[at]
    const isOwn = isOwnMessage(item)
    // The provider's copy of a reply that was blocked in mid-stream has all its text.
    isRefused =
      isOwn ||
      (isRefused && (item.role === 'assistant' || /^(?:item_reference|reasoning)$/.test(item.type)))
    if (!isRefused) continue
    const said = typeof item.content === 'string' ? item.content : joinTextParts(item)
    const content = item.role ? said : isOwn && refusal
    items.splice(at, 1, ...(content ? [{ role: 'assistant', content }] : []))
    prompt.isChanged = true
  }
  const previous = skipRefusals(body.previous_response_id)
  if (previous === body.previous_response_id) return
  body.previous_response_id = previous
  prompt.isChanged = true
}

/** The items of one reply become one message. */
function addItems(prompt: Prompt, items: Json[]): void {
  let reply: MessageTexts | undefined
  function endReply() {
    if (reply) prompt.add(reply)
    reply = undefined
  }
  items.forEach((item, at) => {
    assertOneSpelling(item, 'role', 'content', 'output', 'type')
    const role = 'content' in item && item.role ? toMessageRole(item.role) : undefined
    const hasOutput = !role && (item.output ?? undefined) !== undefined
    const isReplied = role ? role === 'assistant' : THE_MODELS.test(item.type)
    if (role) assertContent(item.content, `input[${at}].content`)
    if (isReplied) addReplied((reply ??= new MessageTexts('assistant')), item, items)
    if (isReplied && !hasOutput) return
    const unknown = role || hasOutput ? undefined : restOf(item, ENVELOPE)
    if (unknown?.length === 0) return
    endReply()
    if (role) addContent(prompt, item, 'content', { role }, MESSAGE)
    else if (unknown) {
      // An item of an unknown type is checked as the user's.
      const texts = new MessageTexts('user')
      texts.said.push(...unknown)
      prompt.add(texts, () => ({ role: 'user', content: [item] }))
    } else {
      const head = { role: 'tool', tool_call_id: item.call_id ?? item.id } as const
      addContent(prompt, item, 'output', head, isReplied ? undefined : RESULT)
    }
  })
  endReply()
}

function addReplied(texts: MessageTexts, item: Json, items: Json[]): void {
  const call = describeCall(item)
  if (item.role) texts.addContent(item, 'content').addOthers(item, MESSAGE)
  else if (item.type === 'compaction') texts.addReasoning(items, item)
  else if (!call || call.hasRun) texts.addOthers(item, RESULT)
  else {
    texts.calls.push(new CallPlace(item, call.where, call.id, item.name ?? item.type))
    texts.addOthers(item, new Set([...RESULT, call.where.key]))
  }
}
