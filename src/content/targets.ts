/** Which texts in a conversation each type of rail checks, and how a rewrite goes back in. */

import { Fault } from '../verdict/fault.js'
import type { RailType } from '../verdict/outcome.js'
import { mapLabels, mapSaid, readMessage, readTexts, rewriteMessage } from './message-text.js'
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
  /** Which of the message's texts it is: its content, its names and titles, what an earlier reply said, or a tool call by its place. */
  readonly kind?: 'labels' | 'said' | number
  /** Where the parts of the content begin, if there are several. */
  readonly starts?: readonly number[] | undefined
}

/** Whose messages an input rail checks. `system` covers developer messages. */
export type Role = 'user' | 'system' | 'assistant'

export function hasRole(roles: readonly Role[], { role }: Message): boolean {
  return roles.includes((role === 'developer' ? 'system' : role) as Role)
}

/** The targets of the model's side are in its last message; the others in all from `from` on. A system message is of every turn. */
export function findTargets(
  type: RailType,
  messages: readonly Message[],
  from: number,
  roles: readonly Role[],
): Target[] {
  if (type === 'output' || type === 'tool_call') return findReplyTargets(type, messages)
  const calls = type === 'tool_result' ? indexCalls(messages) : undefined
  const last = messages.findLastIndex(({ role }) => toRailType(role) === type)
  const targets: Target[] = []
  for (
    let index = !calls && roles.includes('system') ? 0 : from;
    index < messages.length;
    index++
  ) {
    const message = messages[index] as Message
    const isOwn = calls ? toRailType(message.role) === type : hasRole(roles, message)
    if (!isOwn || (index < from && !hasRole(['system'], message))) continue
    const isFollowed = index < last
    if (message.role === 'assistant') {
      const text = listTexts((map) => mapSaid(message, map)).join('\n')
      if (text) targets.push({ index, text, isFollowed, kind: 'said' })
      targets.push(...findCallTargets(message, index))
      continue
    }
    const toolCall = calls?.get(message.tool_call_id)
    const texts = readTexts(message)
    let next = 0
    const starts =
      texts.length > 1 ? texts.map(({ length }) => (next += length + 1) - length - 1) : undefined
    targets.push({ index, text: texts.join('\n'), toolCall, isFollowed, starts })
    const labels = listTexts((map) => mapLabels(message, map)).join('\n')
    if (labels) targets.push({ index, text: labels, toolCall, isFollowed, kind: 'labels' })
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
  return reply ? findCallTargets(reply, index) : []
}

function findCallTargets({ tool_calls }: Message, index: number): Target[] {
  return (tool_calls ?? []).map((toolCall, kind) => {
    const json: unknown = toolCall.function.arguments
    if (typeof json !== 'string')
      throw new TypeError(
        `railtrace: a tool call's arguments must be JSON text, not ${typeof json}`,
      )
    return { index, text: unescapeUnicode(json), toolCall, kind }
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
  if (target.kind === 'labels') return rewriteTexts((map) => mapLabels(message, map), text)
  if (target.kind === 'said') return rewriteTexts((map) => mapSaid(message, map), text)
  if (type === 'output' && !readMessage(message)) return { ...message, refusal: text }
  if (target.kind === undefined) return rewriteMessage(message, text)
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
