import { MessageTexts } from '../../../content/message-texts.js'
import { keys, placeAt, restOf } from '../../../content/places.js'
import { type Prompt, toMessageRole } from '../../../content/prompt.js'
import { CallPlace } from '../../../content/tool-calls.js'
import { isRecord, type Json, toList } from '../../../util/json.js'
import type { Around } from '../../protocol.js'
import {
  addContent,
  addTools,
  assertContent,
  assertOneSpelling,
  readSettings,
  toRecords,
} from '../../requests.js'
import { describeCall } from './items.js'
import { resumeAfterRefusal } from './refused-turns.js'

const REQUEST = keys(
  'input instructions prompt model stream stream_options previous_response_id conversation tool_choice include reasoning truncation service_tier',
)
const MESSAGE = keys('role content')
const RESULT = keys('output name')
const ENVELOPE = keys('type id status')
/** Items that the provider wrote, or that list tools. */
const THE_MODELS =
  /_call$|^(?:reasoning|compaction|program(?:_output)?|mcp_(?:list_tools|approval_request)|tool_search_output|additional_tools|item_reference)$/
const NOBODYS = /^(?:current_time_reminder|configuration_update|reasoning_deadline)$/

export function readRequest(body: Json, prompt: Prompt, around: Around): void {
  assertOneSpelling(body, 'input', 'instructions', 'prompt')
  assertContent(body.instructions, 'instructions')
  if (typeof (body.input ?? '') !== 'string') toRecords(body.input, 'input')
  const named = body.previous_response_id ?? body.conversation?.id ?? body.conversation
  prompt.isChanged = resumeAfterRefusal(body, around)
  const items = toList(body.input)
  if (body.instructions) addContent(prompt, body, 'instructions', { role: 'system' })
  if (typeof body.input === 'string') addContent(prompt, body, 'input', { role: 'user' })
  addItems(prompt, items)
  for (const item of items) if (item.tools && THE_MODELS.test(item.type)) addTools(prompt, item)
  const { variables } = body.prompt ?? {}
  for (const name of isRecord(variables) ? Object.keys(variables) : []) {
    const texts = new MessageTexts('user')
    if (typeof variables[name]?.text === 'string') texts.addPart([], variables[name])
    else texts.addContent(variables, name)
    prompt.addText(texts)
  }
  readSettings(body, REQUEST, prompt)
  const stored = items.findLast(({ type }) => /^(?:item_reference|compaction)$/.test(type))
  prompt.hiddenHistory = named ?? (stored && String(stored.id))
}

/** A stored response may have the tokens of the request that it answers. */
export function readStored(_body: Json, prompt: Prompt, { url }: Around): void {
  prompt.hiddenHistory = /\/responses\/([^/]+)/i.exec(url?.pathname ?? '')?.[1]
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
    } else if (item.type === 'shell_call_output' && item.output.every?.(isRecord)) {
      const texts = new MessageTexts('tool')
      for (const chunk of toList(item.output))
        texts.said.push(placeAt(chunk, 'stdout'), placeAt(chunk, 'stderr'))
      prompt.addResult(texts, item.call_id)
    } else {
      const head = { role: 'tool', tool_call_id: item.call_id ?? item.id } as const
      addContent(prompt, item, 'output', head, isReplied ? undefined : RESULT)
    }
  })
  endReply()
}

function addReplied(texts: MessageTexts, item: Json, items: Json[]): void {
  const call = describeCall(item)
  texts.hasRunTool ||= call?.hasRun === true
  if (item.role) texts.addContent(item, 'content').addOthers(item, MESSAGE)
  else if (item.type === 'compaction') texts.addReasoning(items, item)
  else if (!call || call.hasRun) texts.addOthers(item, RESULT)
  else {
    texts.calls.push(new CallPlace(item, call.where, call.id, item.name ?? item.type))
    texts.addOthers(item, new Set([...RESULT, call.where.key]))
  }
}
