/** Runs the input side on an agent's thread, and says what the model and the thread get. */
import type { BaseMessage } from '@langchain/core/messages'
import type { ModelRequest } from 'langchain'
import type { Field } from '../../content/field.js'
import { findTurn } from '../../content/turns.js'
import type { Vault } from '../../content/vault.js'
import { WITHHELD } from '../../engine/checks/check-request.js'
import type { Engine } from '../../engine/engine.js'
import type { GuardedCall } from '../../engine/guarded-call.js'
import type { Guard } from './guard.js'
import { readMessages } from './messages.js'

export async function checkThread({ passed }: Guard, call: GuardedCall, request: ModelRequest) {
  // The agent keeps its system prompt apart from the thread.
  const hasSystem = Boolean(request.systemMessage.text)
  const given = hasSystem ? [request.systemMessage, ...request.messages] : request.messages
  const { prompt, write } = readMessages(given)
  const hasPassed = ({ role, index = -1, original }: Field) =>
    role === 'tool' &&
    passed.has(call.span.conversationId, {
      id: prompt.messages[index]?.tool_call_id,
      text: original.text,
    })
  const { block, vault } = await call.input(prompt, { skip: hasPassed })
  if (block) {
    // The whole turn goes: checks stop at the first block, and the refusal would hide the rest.
    const turn = findTurn(prompt.messages)
    for (const field of prompt.fields) {
      const isAsked =
        (field.role === 'user' || field.role === 'tool') && Number(field.index) >= turn
      if (field === block.field || (isAsked && !hasPassed(field))) field.replace(WITHHELD)
    }
  }
  const sent = write()
  const [unchanged, saved] = [new Set(given), new Set(request.state.messages.map(({ id }) => id))]
  // One with the same ID replaces the saved one.
  const rewrites = withValues(sent, vault).filter(
    (message) => !unchanged.has(message) && saved.has(message.id),
  )

  /** A middleware further in may add a message, or change one. */
  async function checkAdded(messages: BaseMessage[]): Promise<BaseMessage[]> {
    if (messages.every((message, at) => message === sent[at])) return messages
    const known = new Set(prompt.fields.map(({ text }) => text))
    const again = readMessages(messages)
    const checked = await call.input(again.prompt, {
      skip: ({ original }) => known.has(original.text),
    })
    if (checked.block) call.caller.stop.throwIfAborted()
    return again.write()
  }
  return {
    system: hasSystem ? sent[0] : undefined,
    messages: sent.slice(Number(hasSystem)),
    rewrites,
    checkAdded,
  }
}

/** The thread keeps the values of numbered masks, since the next model call has to restore them too. */
export function withValues(messages: BaseMessage[], vault: Vault | undefined): BaseMessage[] {
  if (!vault) return messages
  const { prompt, write } = readMessages(messages)
  for (const field of prompt.fields) field.set(vault.restore(field.text))
  return write()
}

/** The functions that mask a text as the engine's data rails would, with no record and no call of a service. */
export function listHiders({ rails }: Engine) {
  return [...rails.tool_result.all, ...rails.input.all].flatMap((rail) => {
    const { hide, guardsData, restores } = rail.detection ?? {}
    const roles = rails.input.all.includes(rail) ? rail.roles : ['tool']
    const isMask = rail.mode === 'enforce' && rail.rewrites && guardsData && !restores
    return hide && isMask ? { hide, roles } : []
  })
}

/** Masks the earlier messages of a thread before any other hook, such as summarization, can send them to a model. */
export async function maskEarlier(engine: Engine, thread: BaseMessage[]) {
  const { prompt, write } = readMessages(thread.slice(0, -1))
  for (const { hide, roles } of listHiders(engine))
    for (const field of prompt.fields)
      if (roles.includes(field.role)) field.set(await hide(field.text))
  const messages = write().filter((message, at) => message !== thread[at])
  return messages.length > 0 ? { messages } : undefined
}
