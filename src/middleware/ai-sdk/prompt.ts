/** The AI SDK's call options as a prompt. */
import { definitionIn } from '../../content/definitions.js'
import { MessageTexts } from '../../content/message-texts.js'
import type { Message } from '../../content/messages.js'
import { keys, type Place } from '../../content/places.js'
import { Prompt } from '../../content/prompt.js'
import { listOtherProse } from '../../content/prose.js'
import { isCompaction } from '../../content/provider-words.js'
import { CallPlace, JSON_INPUT } from '../../content/tool-calls.js'
import { copyJson, type Json, parseJson } from '../../util/json.js'
import type { Params, SdkPrompt } from './types.js'

type ToolPart = Extract<SdkPrompt[number], { role: 'tool' }>['content'][number]

/** A provider's own tool has its settings, and perhaps a key, in `args`. */
const TOOL = keys('type args providerOptions')
/** The provider options that are text for the provider. Others are its settings and credentials. */
const TEXT_OPTIONS = [
  'instructions',
  'prediction',
  'user',
  'safetyIdentifier',
  'metadata',
  'labels',
]

/** Rails edit a copy of `given`. `toSend` gives what the model is to get. */
export function readParams(given: Params): { prompt: Prompt; toSend(): Params } {
  const { tools, responseFormat, providerOptions, stopSequences } = given
  const params = copyJson({
    prompt: given.prompt,
    tools,
    responseFormat,
    providerOptions,
    stopSequences,
  })
  const prompt = new Prompt()
  const options = Object.values<Json>(params.providerOptions ?? {}).filter(Boolean)
  for (const own of options) {
    prompt.continueFrom(own.previousResponseId ?? own.conversation)
    if (own.cachedContent) prompt.heldTurns.set(String(own.cachedContent), 0)
  }
  prompt.showsHeld = prompt.heldTurns.size === 0
  const isStored = !options.some(({ store }) => store === false)
  for (const entry of params.prompt) {
    if (entry.role === 'assistant') addReply(prompt, entry.content, isStored)
    else if (entry.role === 'tool') for (const part of entry.content) addResult(prompt, part)
    else {
      const texts = new MessageTexts(entry.role).addContent(entry, 'content')
      prompt.add(texts, () => ({ role: entry.role, content: entry.content }))
    }
  }
  prompt.addDefinitions((params.tools ?? []).flatMap((tool) => definitionIn(tool, TOOL)))
  prompt.offerTools(() => params.tools)
  for (const name of ['responseFormat', 'stopSequences']) prompt.addSettingAt(params, name)
  for (const own of options) for (const name of TEXT_OPTIONS) prompt.addSettingAt(own, name)
  return { prompt, toSend: () => (prompt.isChanged ? { ...given, ...params } : given) }
}

function addReply(prompt: Prompt, parts: Json[], isStored: boolean): void {
  const texts = new MessageTexts('assistant')
  for (const part of parts) {
    if (part.type !== 'tool-call' || part.providerExecuted) texts.addPart(parts, part)
    else {
      texts.calls.push(new CallPlace(part, JSON_INPUT, part.toolCallId, part.toolName))
      texts.noteSigned(part)
    }
    // OpenAI's provider sends only the ID of an earlier reply, and the model reads the copy that was stored.
    for (const own of Object.values<Json>(part.providerOptions ?? {}))
      if (own?.itemId && (isStored || isCompaction(part))) texts.heldTurns.push(String(own.itemId))
  }
  prompt.add(texts)
}

function addResult(prompt: Prompt, part: ToolPart): void {
  if (part.type !== 'tool-result') {
    prompt.addSetting(listOtherProse(part))
    return
  }
  const output: Json = part.output
  const texts = new MessageTexts('tool')
  const key = output.type === 'execution-denied' ? 'reason' : 'value'
  const json = /json$/.test(output.type) && jsonOutput(output)
  if (json) texts.said.push(json)
  else texts.addContent(output, key)
  const view = (): Message => ({
    role: 'tool',
    tool_call_id: part.toolCallId,
    content: json ? json.text : output[key],
  })
  prompt.add(texts, view)
}

/** A rewrite that is no JSON goes on as text, which is how a model reads it anyway. */
function jsonOutput(output: { type: string; value: unknown }): Place {
  const kind = output.type.replace(/json$/, '')
  const place = {
    text: JSON.stringify(output.value) ?? '',
    set(text: string) {
      const value = parseJson((place.text = text))
      output.type = kind + (value === undefined ? 'text' : 'json')
      output.value = value === undefined ? text : value
    },
  }
  return place
}
