/** Reads a request, and decides what becomes of the things in it that rails cannot see. */
import { readMessage } from '../content/message-text.js'
import type { ContentPart, Message } from '../content/messages.js'
import { toRailType } from '../content/turns.js'
import { checksReplies, checksRequests, type Engine } from '../engine/guarded-call.js'
import { isUnreadable, uncheckedFeature } from '../verdict/fault.js'
import type { Exchange } from './exchange.js'
import type { Prompt } from './protocol.js'

export const NO_PROMPT: Prompt = { messages: [], texts: [], write: () => undefined }

/** @throws TypeError that names such a thing, if a rail that enforces would miss it. */
export function readPrompt(
  engine: Engine,
  { protocol, body, passesUnchecked }: Pick<Exchange, 'protocol' | 'body' | 'passesUnchecked'>,
): Prompt {
  let prompt: Prompt
  try {
    prompt = protocol.readRequest(body, engine.refusal.blocked)
  } catch (error) {
    if (!isUnreadable(error) || (checksRequests(engine) && !passesUnchecked)) throw error
    return NO_PROMPT
  }
  if (passesUnchecked) return withoutUnreadable(prompt)
  if (prompt.unchecked && checksReplies(engine)) throw uncheckedFeature(prompt.unchecked)
  return prompt
}

/** Stands for a part that rails cannot read. They take it for an image, and leave it alone. */
class Hidden {
  readonly type = 'image'
  readonly #part: ContentPart

  constructor(part: ContentPart) {
    this.#part = part
  }

  static reveal(part: ContentPart): ContentPart {
    return part instanceof Hidden ? part.#part : part
  }
}

/** `prompt` with such parts hidden from the rails, which still check the rest of their message. */
function withoutUnreadable(prompt: Prompt): Prompt {
  const messages = prompt.messages.map((message) => {
    if (!toRailType(message.role) || isReadable(message)) return message
    const { role, name, tool_call_id, content } = message
    const hide = (part: ContentPart) =>
      isReadable({ role, content: [part] }) ? part : new Hidden(part)
    return {
      role,
      name,
      tool_call_id,
      content: Array.isArray(content) ? content.map(hide) : content,
    }
  })
  function reveal(checked: Message | undefined, at: number): Message | undefined {
    if (checked === messages[at]) return prompt.messages[at]
    return Array.isArray(checked?.content)
      ? { ...checked, content: checked.content.map(Hidden.reveal) }
      : checked
  }
  return {
    ...prompt,
    messages,
    write: (checked, texts) => prompt.write(checked.map(reveal), texts),
  }
}

function isReadable(message: Message): boolean {
  try {
    readMessage(message)
    return true
  } catch {
    return false
  }
}
