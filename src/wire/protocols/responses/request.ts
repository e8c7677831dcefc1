import { MessageTexts } from '../../../content/message-texts.js'
import { keys, placeAt, restOf } from '../../../content/places.js'
import { type Prompt, toMessageRole } from '../../../content/prompt.js'
import { CallPlace } from '../../../content/tool-calls.js'
import { isRecord, type Json, toList } from '../../../util/json.js'
import type { Around } from '../../protocol.js'
import {
  addContent,
  assertContent,
  assertOneSpelling,
  listTools,
  readSettings,
  toRecords,
} from '../../requests.js'
import { describeCall } from './items.js'
import { findConversation, resumeAfterRefusal } from './refused-turns.js'

const REQUEST = keys('input instructions prompt model previous_response_id conversation')
const MESSAGE = keys('role content')
const RESULT = keys('output name')
const LISTING = keys('output name tools')
const ENVELOPE = keys('type id status')
/** Items that the provider wrote, or that list tools. */
const THE_MODELS =
  /_call$|^(?:reasoning|compaction|program(?:_output)?|mcp_(?:list_tools|approval_request)|tool_search_output|additional_tools|item_reference)$/
const NOBODYS = /^(?:current_time_reminder|configuration_update|reasoning_deadline)$/

export function readResponsesRequest(body: Json, prompt: Prompt, around: Around): void {
  assertOneSpelling(body, 'input', 'instructions', 'prompt')
  assertContent(body.instructions, 'instructions')
  if (typeof (body.input ?? '') !== 'string') toRecords(body.input, 'input')
  prompt.continueFrom(body.previous_response_id)
  prompt.isChanged = resumeAfterRefusal(body, around)
  prompt.continueFrom(body.previous_response_id ?? findConversation(body))
  const items = toList(body.input)
  const { variables } = body.prompt ?? {}
  for (const name of isRecord(variables) ? Object.keys(variables) : []) {
    const texts = new MessageTexts('user')
    if (typeof variables[name]?.text === 'string') texts.addPart([], variables[name])
    else texts.addContent(variables, name)
    prompt.addText(texts)
  }
  if (body.instructions) addContent(prompt, body, 'instructions', { role: 'system' })
  if (typeof body.input === 'string') addContent(prompt, body, 'input', { role: 'user' })
  addItems(prompt, items)
  readSettings(body, REQUEST, prompt)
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
    if (NOBODYS.test(item.type)) {
      prompt.addSetting(restOf(item, ENVELOPE))
      return
    }
    const role = 'content' in item && item.role ? toMessageRole(item.role) : undefined
    const hasOutput = !role && (item.output ?? undefined) !== undefined
    const isReplied = role ? role === 'assistant' : THE_MODELS.test(item.type)
    // Applications append each call and then its result, so any result since the last message may be new.
    if (role) prompt.newResultsFrom = Number.POSITIVE_INFINITY
    else prompt.newResultsFrom = Math.min(prompt.newResultsFrom, prompt.messages.length)
    if (role) assertContent(item.content, `input[${at}].content`)
    if (isReplied) addReplied((reply ??= new MessageTexts('assistant')), item)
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
    } else if (item.type === 'shell_call_output' && item.output.every?.(isRecord)) {
      const texts = new MessageTexts('tool')
      for (const chunk of toList(item.output))
        texts.said.push(placeAt(chunk, 'stdout'), placeAt(chunk, 'stderr'))
      prompt.addResult(texts, item.call_id)
    } else {
      const head = { role: 'tool', tool_call_id: item.call_id ?? item.id } as const
      // Rails see the result of the provider's own tool, but must not edit it.
      if (describeCall(item)?.hasRun)
        prompt.add(new MessageTexts('tool'), () => ({ ...head, content: item.output }))
      else addContent(prompt, item, 'output', head, isReplied ? undefined : RESULT)
    }
  })
  endReply()
}

function addReplied(texts: MessageTexts, item: Json): void {
  const call = describeCall(item)
  if (item.tools) texts.addOthers(item, LISTING).beside.push(...listTools(item))
  else if (item.role) texts.addContent(item, 'content').addOthers(item, MESSAGE)
  else if (/^(?:reasoning|compaction)$/.test(item.type)) texts.addReasoning(item)
  else if (call?.hasRun || call?.isFixed) texts.addHosted(item)
  else if (call) {
    texts.calls.push(new CallPlace(item, call.where, call.id, item.name ?? item.type))
    texts.addOthers(item, new Set([...RESULT, call.where.key]))
  } else texts.addOthers(item, RESULT)
  if (/^(?:item_reference|compaction)$/.test(item.type) && item.id)
    texts.heldTurns.push(String(item.id))
}
