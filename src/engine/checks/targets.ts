/** Which texts in a conversation each type of rail checks, and how a rewrite goes back in. */
import { RailFault } from '../../verdict/fault.js'
import { type Message, type ToolCall, textOf, withText } from '../../verdict/messages.js'
import type { RailType } from '../../verdict/outcome.js'

/** One text to check, and where it stands. */
export interface Subject {
  readonly index: number
  readonly text: string
  readonly toolCall?: ToolCall | undefined
  /** Whether a later message of the same kind follows. */
  readonly earlier?: boolean
}

export function typeOfRole(role: Message['role']): 'input' | 'tool_result' | undefined {
  if (role === 'user') return 'input'
  return role === 'tool' || role === 'function' ? 'tool_result' : undefined
}

/**
 * Where the turn begins that holds the last message to pass `test`. An assistant message after it
 * is a reply or a prefill, and must not hide the turn from its rails.
 */
export function turnStart(
  messages: readonly Message[],
  test: (message: Message) => unknown,
): number {
  let start = messages.findLastIndex(test)
  while (start > 0 && messages[start - 1]?.role !== 'assistant') start--
  return Math.max(start, 0)
}

/** The subjects of the model's side are in its last message; the others in all from `from` on. */
export function subjectsOf(type: RailType, messages: readonly Message[], from: number): Subject[] {
  if (type === 'output' || type === 'tool_call') return replySubjects(type, messages)
  const calls = type === 'tool_result' ? callsById(messages) : undefined
  const last = messages.findLastIndex(({ role }) => typeOfRole(role) === type)
  const subjects: Subject[] = []
  for (let index = from; index <= last; index++) {
    const message = messages[index] as Message
    if (typeOfRole(message.role) !== type) continue
    const toolCall = calls?.get(message.tool_call_id)
    subjects.push({ index, text: textOf(message), toolCall, earlier: index < last })
  }
  return subjects
}

function replySubjects(type: 'output' | 'tool_call', messages: readonly Message[]): Subject[] {
  const index = messages.findLastIndex(({ role }) => role === 'assistant')
  const reply = messages[index]
  if (type === 'output') {
    const text = reply && textOf(reply)
    return text ? [{ index, text }] : []
  }
  return (reply?.tool_calls ?? []).map((toolCall) => ({
    index,
    text: unescapeUnicode(toolCall.function.arguments),
    toolCall,
  }))
}

function callsById(messages: readonly Message[]): Map<unknown, ToolCall> {
  return new Map(
    messages.flatMap(({ tool_calls }) => tool_calls ?? []).map((call) => [call.id, call]),
  )
}

/** JSON may spell any letter as `\uXXXX`. A rail must see the letter that the tool will see. */
function unescapeUnicode(json: string): string {
  return json.replace(/\\\\|(?:\\u[\da-fA-F]{4})+/g, (escapes) =>
    escapes === '\\\\' ? escapes : JSON.stringify(JSON.parse(`"${escapes}"`)).slice(1, -1),
  )
}

/** A copy of the subject's message with `text` in the subject's place. */
export function rewritten(
  type: RailType,
  message: Message,
  subject: Subject,
  text: string,
): Message {
  if (type !== 'tool_call') return withText(message, text)
  const tool_calls = message.tool_calls?.map((call) =>
    call === subject.toolCall ? { ...call, function: { ...call.function, arguments: text } } : call,
  )
  return { ...message, tool_calls }
}

export function assertUsableRewrite(type: RailType, text: string): void {
  if (type !== 'tool_call') return
  try {
    JSON.parse(text)
  } catch {
    throw new RailFault(
      'RailOutcomeError',
      "rewrote a tool call's arguments into something that is not JSON",
    )
  }
}
