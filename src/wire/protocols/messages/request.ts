import { MessageTexts } from '../../../content/message-texts.js'
import type { Message } from '../../../content/messages.js'
import { keys } from '../../../content/places.js'
import { type Prompt, toMessageRole, toRole } from '../../../content/prompt.js'
import { CallPlace, JSON_INPUT } from '../../../content/tool-calls.js'
import { type Json, toList } from '../../../util/json.js'
import type { Around } from '../../protocol.js'
import {
  addContent,
  assertContent,
  assertOneSpelling,
  readSettings,
  toRecords,
} from '../../requests.js'
import { resumeAfterRefusal } from './refused-turns.js'

/** `mcp_servers` has what the provider needs in order to reach them. */
const REQUEST = keys(
  'messages system model container thread diagnostics mcp_servers anthropic_version anthropic_beta',
)
const MESSAGE = keys('role content')
const CALL = keys('name input')
const RESULT = keys('content')

export function readMessagesRequest(body: Json, prompt: Prompt, { facts }: Around): void {
  assertOneSpelling(body, 'messages', 'system')
  assertContent(body.system, 'system')
  if (body.system) addContent(prompt, body, 'system', { role: 'system' })
  toRecords(body.messages, 'messages')
  prompt.continueFrom(body.thread?.previous_message_id)
  prompt.isChanged = resumeAfterRefusal(body, facts)
  prompt.continueFrom(body.thread?.previous_message_id)
  toList(body.messages).forEach((message, at) => {
    assertOneSpelling(message, 'role', 'content')
    assertContent(message.content, `messages[${at}].content`)
    const role = toMessageRole(message.role)
    if (role === 'assistant') addReply(prompt, message)
    else if (toList(message.content).some(isResult)) addResults(prompt, message, role)
    else addContent(prompt, message, 'content', { role }, MESSAGE)
  })
  readSettings(body, REQUEST, prompt)
}

function addReply(prompt: Prompt, message: Json): void {
  const texts = new MessageTexts('assistant').addOthers(message, MESSAGE)
  if (typeof message.content === 'string') texts.addContent(message, 'content')
  for (const block of toList(message.content)) {
    if (block.type === 'mcp_tool_listing') texts.addHosted(block)
    else if (block.type !== 'tool_use') texts.addPart(message.content, block)
    else
      texts
        .addOthers(block, CALL)
        .calls.push(new CallPlace(block, JSON_INPUT, block.id, block.name))
  }
  prompt.add(texts)
}

/** Each result is a message, and so is each run of other blocks between them. */
function addResults(prompt: Prompt, message: Json, role: Message['role']): void {
  let run: Json[] = []
  function endRun(isLast = false) {
    const [texts, content] = [new MessageTexts(toRole(role)), run]
    for (const block of content) texts.addPart(message.content, block)
    if (isLast) texts.addOthers(message, MESSAGE)
    if (content.length + texts.beside.length > 0) prompt.add(texts, () => ({ role, content }))
    run = []
  }
  for (const block of message.content) {
    if (isResult(block)) {
      endRun()
      addContent(
        prompt,
        block,
        'content',
        { role: 'tool', tool_call_id: block.tool_use_id },
        RESULT,
      )
    } else run.push(block)
  }
  endRun(true)
}

function isResult({ type }: Json): boolean {
  return type === 'tool_result'
}
