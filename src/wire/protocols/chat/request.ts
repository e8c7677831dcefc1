import type { Message, ToolCall } from '../../../content/messages.js'
import { readPrediction, withPrediction } from '../../../content/prediction.js'
import { type Json, toList } from '../../../util/json.js'
import { fromToolCall, toToolCall } from '../../pieces.js'
import { assertOneSpelling, toContent, toRecords, toRole } from '../../prompts.js'
import type { Prompt } from '../../protocol.js'
import { findArguments } from './message.js'

export function readRequest(body: Json): Prompt {
  assertOneSpelling(body, 'messages', 'prediction')
  const sent = toRecords(body.messages, 'messages')
  const messages = sent.map(toMessage)
  const hasAudio = body.audio || toList(body.modalities).includes('audio')
  return {
    messages,
    texts: readPrediction(body),
    unchecked: hasAudio ? 'audio output' : undefined,
    write: (checked, texts) => ({
      ...withPrediction(body, texts),
      messages: sent.flatMap((message, at) => {
        const now = checked[at]
        if (!now) return []
        return now === messages[at] ? message : fromMessage(now, message)
      }),
    }),
  }
}

function toMessage(message: Json, at: number): Message {
  assertOneSpelling(message, 'role', 'name')
  toContent(message.content, `messages[${at}].content`)
  const role = toRole(message.role)
  if (!message.tool_calls) return role === message.role ? message : { ...message, role }
  const tool_calls = toRecords(message.tool_calls, `messages[${at}].tool_calls`).map((call) => {
    const { holder, where } = findArguments(call)
    return toToolCall(call.id, holder.name, holder[where.key], where)
  })
  return { ...message, role, tool_calls }
}

function fromMessage({ tool_calls, ...message }: Message, sent: Json): Json {
  const calls = sent.tool_calls?.map((call: Json, at: number) => {
    const { holder, where, field } = findArguments(call)
    const value = fromToolCall(tool_calls?.[at] as ToolCall, holder[where.key], where)
    return { ...call, [field]: { ...holder, [where.key]: value } }
  })
  return { ...sent, ...message, role: sent.role, ...(calls && { tool_calls: calls }) }
}
