/** Runs the input side on an agent's thread, and says what the model and the thread get. */

import { isDeepStrictEqual } from 'node:util'
import { AIMessage, type BaseMessage } from '@langchain/core/messages'
import { convertToOpenAITool, isLangChainTool } from '@langchain/core/utils/function_calling'
import type { ModelRequest } from 'langchain'
import { definitionIn } from '../../content/definitions.js'
import type { Field } from '../../content/field.js'
import { joinPlaces, keys } from '../../content/places.js'
import type { Prompt } from '../../content/prompt.js'
import type { Vault } from '../../content/vault.js'
import { WITHHELD } from '../../engine/checks/apply.js'
import type { Engine } from '../../engine/engine.js'
import type { GuardedCall } from '../../engine/guarded-call.js'
import { copyJson } from '../../util/json.js'
import type { Guard } from './guard.js'
import { readMessages } from './messages.js'

export async function checkThread({ passed }: Guard, call: GuardedCall, request: ModelRequest) {
  // The agent keeps its system prompt apart from the thread.
  const hasSystem = Boolean(request.systemMessage.text)
  const given = hasSystem ? [request.systemMessage, ...request.messages] : request.messages
  const { prompt, write } = readMessages(given)
  const settings = {
    ...(request.model as { modelKwargs?: object }).modelKwargs,
    ...request.modelSettings,
  } as Record<string, string>
  prompt.continueFrom(settings.previous_response_id ?? settings.conversation)
  const maskTools = readTools(call.engine, request, prompt)
  const skip = ({ index = -1, original }: Field, type: string) =>
    type === 'tool_result' &&
    passed.has(call.span.context, {
      id: prompt.messages[index]?.tool_call_id,
      text: original.text,
    })
  const { block } = await call.input(prompt, { skip })
  // A withheld text stays in the thread. Its rail may only have been broken, and may pass it on a later turn.
  const withheld = new Set(
    prompt.fields
      .filter((field) => field.isChanged && /\[removed\b/.test(field.text))
      .map(({ index }) => index),
  )
  if (block && !block.outcome.failed && block.field.role !== 'assistant') {
    block.field.replace(block.field.kind === 'said' ? WITHHELD : '[removed]')
    withheld.delete(block.field.index)
  }
  const sent = write()
  const saved = new Set(request.state.messages.map(({ id }) => id))
  // A message with the same ID replaces the saved one. The agent's own replies are never replaced.
  const changed = sent.filter(
    (message, at) =>
      message !== given[at] &&
      !withheld.has(at) &&
      saved.has(message.id) &&
      !AIMessage.isInstance(message),
  )
  const before = new Map(given.map(({ id, content }) => [id, content]))
  const rewrites = withValues(changed, call.values?.vault).filter(
    ({ id, content }) => !isDeepStrictEqual(content, before.get(id)),
  )

  /** A middleware further in may add a message, or change one. */
  async function checkAdded(messages: BaseMessage[]): Promise<BaseMessage[]> {
    if (messages.every((message, at) => message === sent[at])) return messages
    const known = new Set(prompt.fields.map(({ text }) => text))
    const again = readMessages(messages)
    const checked = await call.input(again.prompt, {
      skip: ({ original }) => known.has(original.text),
    })
    if (checked.block) call.caller.signal.throwIfAborted()
    return again.write()
  }
  return {
    system: hasSystem ? sent[0] : undefined,
    messages: sent.slice(Number(hasSystem)),
    rewrites,
    conversation: settings.conversation,
    checkAdded,
    maskTools,
  }
}

/** Adds the tools' definitions. Returns the function that puts each one which a rail has masked in the place of its tool. */
function readTools({ rails }: Engine, { tools }: ModelRequest, prompt: Prompt) {
  const own = rails.input.all.some(
    ({ detection, roles }) => detection?.guardsData || roles?.includes('system'),
  )
    ? tools.filter(isLangChainTool)
    : []
  const definitions = own.map((tool) => copyJson(convertToOpenAITool(tool)))
  const places = definitions.map((definition) => joinPlaces(definitionIn(definition, keys('type'))))
  const before = places.map(({ text }) => text)
  prompt.addDefinitions(places)
  prompt.offerTools(() => tools.filter(isLangChainTool).map((tool) => convertToOpenAITool(tool)))
  return (bound: unknown[]) =>
    bound.map((tool) => {
      const at = own.indexOf(tool as never)
      return at === -1 || places[at]?.text === before[at] ? tool : definitions[at]
    })
}

/** Puts the real values back for the thread, since the next model call has to hide and restore them again. */
export function withValues(messages: BaseMessage[], vault: Vault | undefined): BaseMessage[] {
  if (!vault?.size) return messages
  const { prompt, write } = readMessages(messages)
  for (const field of prompt.fields) field.set(vault.restore(field.text, { withWithheld: true }))
  return write()
}
