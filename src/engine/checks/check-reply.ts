/** Runs tool-call and output rails over the parts of a reply. */
import { joinTextParts, type Message, toAssistantMessage } from '../../content/messages.js'
import { spreadRewrite } from '../../content/spread.js'
import { joinText, listToolCalls, type Part } from '../parts.js'
import { type Block, type CheckScope, type RailsJob, runRails } from './run-rails.js'

export interface ReplyResult<S> {
  /** Empty after a block. */
  readonly parts: Part<S>[]
  readonly modified: boolean
  readonly block?: Block | undefined
}

/** Runs output rails on one text, as if it were the reply to `prompt`. */
export async function checkText(
  scope: CheckScope,
  prompt: readonly Message[],
  text: string,
  job?: Pick<RailsJob, 'only' | 'part' | 'window'>,
): Promise<{ text: string; block: Block | undefined }> {
  const messages = [...prompt, toAssistantMessage(text)]
  const result = await runRails(scope, messages, { type: 'output', ...job })
  return { text: joinTextParts(result.messages.at(-1) as Message), block: result.block }
}

/**
 * Checks tool calls, then text, then the rest. Text parts are checked joined, as their reader joins
 * them. `streamed` is the text of this reply that has left already.
 */
export async function checkReply<S>(
  scope: CheckScope,
  prompt: readonly Message[],
  parts: readonly Part<S>[],
  streamed = '',
): Promise<ReplyResult<S>> {
  const text = joinText(parts)
  const calls = listToolCalls(parts)
  let messages: readonly Message[] = [...prompt, toAssistantMessage(streamed + text, calls)]
  for (const type of ['tool_call', 'output'] as const) {
    if (!(type === 'output' ? text : calls.length)) continue
    const result = await runRails(scope, messages, { type })
    if (result.block) return { parts: [], modified: false, block: result.block }
    messages = result.messages
  }

  const reply = messages.at(-1) as Message
  const pieces = parts.filter((part) => part.type === 'text').map((part) => part.text)
  const texts =
    joinTextParts(reply) === text ? pieces : spreadRewrite(pieces, joinTextParts(reply), '')
  const checked: Part<S>[] = []
  let [nextText, nextCall] = [0, 0]
  for (const part of parts) {
    if (part.type === 'text') {
      const rewrite = texts[nextText++]
      if (rewrite !== undefined) checked.push(withText(part, rewrite))
    } else if (part.type === 'tool_call') {
      const call = reply.tool_calls?.[nextCall++] ?? part.call
      checked.push(call === part.call ? part : { ...part, call, changed: true })
    } else if (part.type === 'reasoning' && part.text) {
      const result = await checkText(scope, prompt, part.text, { part: 'reasoning' })
      if (result.block) return { parts: [], modified: false, block: result.block }
      checked.push(withText(part, result.text))
    } else if (part.type === 'other' && part.text) {
      // Rails are written for replies, so their verdict on a citation costs only that citation.
      const result = await checkText(scope, prompt, part.text, { part: 'metadata' })
      if (!result.block && result.text === part.text) checked.push(part)
    } else checked.push(part)
  }
  const modified = checked.length < parts.length || checked.some(({ changed }) => changed)
  return { parts: checked, modified }
}

function withText<P extends { text: string }>(part: P, text: string): P {
  return text === part.text ? part : { ...part, text, changed: true }
}
