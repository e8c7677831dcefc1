/** Which texts in a conversation each type of rail checks, and how a rewrite goes back in. */

import { Fault } from '../verdict/fault.js'
import type { RailType } from '../verdict/outcome.js'
import { mapLabels, readMessage, rewriteMessage } from './message-text.js'
import type { Message, ToolCall } from './messages.js'
import { listTexts, rewriteTexts } from './prose.js'
import { toRailType } from './turns.js'

/** One text to check, and where it stands. */
export interface Target {
  readonly index: number
  readonly text: string
  readonly toolCall?: ToolCall | undefined
  /** Whether a later message of the same kind follows. */
  readonly isFollowed?: boolean
  /** Whether the text is the names and titles in the message, and not its content. */
  readonly isLabels?: boolean
}

/** The targets of the model's side are in its last message; the others in all from `from` on. */
export function findTargets(type: RailType, messages: readonly Message[], from: number): Target[] {
  if (type === 'output' || type === 'tool_call') return findReplyTargets(type, messages)
  const calls = type === 'tool_result' ? indexCalls(messages) : undefined
  const last = messages.findLastIndex(({ role }) => toRailType(role) === type)
  const targets: Target[] = []
  for (let index = from; index <= last; index++) {
    const message = messages[index] as Message
    if (toRailType(message.role) !== type) continue
    const toolCall = calls?.get(message.tool_call_id)
    targets.push({ index, text: readMessage(message), toolCall, isFollowed: index < last })
    const labels = listTexts((map) => mapLabels(message, map)).join('\n')
    if (labels)
      targets.push({ index, text: labels, toolCall, isFollowed: index < last, isLabels: true })
  }
  return targets
}

function findReplyTargets(type: 'output' | 'tool_call', messages: readonly Message[]): Target[] {
  const index = messages.findLastIndex(({ role }) => role === 'assistant')
  const reply = messages[index]
  if (type === 'output') {
    const text = reply && (readMessage(reply) || reply.refusal)
    return text ? [{ index, text }] : []
  }
  return (reply?.tool_calls ?? []).map((toolCall) => {
    const json: unknown = toolCall.function.arguments
    if (typeof json !== 'string')
      throw new TypeError(
        `railtrace: a tool call's arguments must be JSON text, not ${typeof json}`,
      )
    return { index, text: unescapeUnicode(json), toolCall }
  })
}

function indexCalls(messages: readonly Message[]): Map<unknown, ToolCall> {
  return new Map(
    messages.flatMap(({ tool_calls }) => tool_calls ?? []).map((call) => [call.id, call]),
  )
}

/** JSON may spell any letter as `\uXXXX`. A rail must see the letter that the tool will see. */
function unescapeUnicode(json: string): string {
  return json.replace(/\\\\|(?:\\u[\da-fA-F]{4}){1,1000}/g, (escapes) =>
    escapes === '\\\\' ? escapes : JSON.stringify(JSON.parse(`"${escapes}"`)).slice(1, -1),
  )
}

/** A copy of the target's message with `text` in the target's place. */
export function applyRewrite(
  type: RailType,
  message: Message,
  target: Target,
  text: string,
): Message {
  if (target.isLabels) return rewriteTexts((map) => mapLabels(message, map), text)
  if (type === 'output' && !readMessage(message)) return { ...message, refusal: text }
  if (type !== 'tool_call') return rewriteMessage(message, text)
  const tool_calls = message.tool_calls?.map((call) =>
    call === target.toolCall ? { ...call, function: { ...call.function, arguments: text } } : call,
  )
  return { ...message, tool_calls }
}

export function assertUsableRewrite(type: RailType, text: string): void {
  if (type !== 'tool_call') return
  try {
    JSON.parse(text)
  } catch {
    throw new Fault(
      'RailOutcomeError',
      "rewrote a tool call's arguments into something that is not JSON",
    )
  }
}
