/** The AI SDK's call options as a prompt. */
import { MessageTexts } from '../../content/message-texts.js'
import type { Message } from '../../content/messages.js'
import { hasText, keys, type Place, placeAt, restOf } from '../../content/places.js'
import { Prompt } from '../../content/prompt.js'
import { listOtherProse } from '../../content/prose.js'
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
  for (const entry of params.prompt) {
    if (entry.role === 'assistant') addReply(prompt, entry.content)
    else if (entry.role === 'tool') for (const part of entry.content) addResult(prompt, part)
    else {
      const texts = new MessageTexts(entry.role).addContent(entry, 'content')
      prompt.add(texts, () => ({ role: entry.role, content: entry.content }))
    }
  }
  prompt.addSetting((params.tools ?? []).flatMap((tool) => restOf(tool, TOOL)))
  const addSettings = (holder: Json, names: string[]) =>
    prompt.addSetting(
      names.filter((name) => hasText(holder[name])).map((name) => placeAt(holder, name)),
    )
  addSettings(params, ['responseFormat', 'stopSequences'])
  for (const own of Object.values<Json>(params.providerOptions ?? {}).filter(Boolean)) {
    addSettings(own, TEXT_OPTIONS)
    prompt.hiddenHistory ??= own.previousResponseId ?? own.conversation
  }
  prompt.showsHidden = prompt.hiddenHistory === undefined
  prompt.hiddenHistory ??= findStoredItem(params)
  return { prompt, toSend: () => (prompt.isChanged ? { ...given, ...params } : given) }
}

/** OpenAI's provider sends only the ID of an earlier reply, and the model reads the copy that was stored. */
function findStoredItem({
  prompt,
  providerOptions,
}: Pick<Params, 'prompt' | 'providerOptions'>): string | undefined {
  if (Object.values(providerOptions ?? {}).some((own) => own?.store === false)) return undefined
  const parts = prompt.flatMap((entry) => (entry.role === 'assistant' ? entry.content : []))
  const ids = parts.flatMap((part) =>
    Object.values(part.providerOptions ?? {}).map((own) => own?.itemId),
  )
  return ids.findLast(Boolean) as string | undefined
}

function addReply(prompt: Prompt, parts: Json[]): void {
  const texts = new MessageTexts('assistant')
  for (const part of parts) {
    if (part.type !== 'tool-call') texts.addPart(parts, part)
    else texts.calls.push(new CallPlace(part, JSON_INPUT, part.toolCallId, part.toolName))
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
