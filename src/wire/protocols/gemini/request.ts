import { MessageTexts, type Role } from '../../../content/message-texts.js'
import { keys, type Place, placeAt, restOf } from '../../../content/places.js'
import type { Prompt } from '../../../content/prompt.js'
import { listProse } from '../../../content/prose.js'
import { CallPlace } from '../../../content/tool-calls.js'
import { isRecord, type Json } from '../../../util/json.js'
import { assertOneSpelling, readSettings } from '../../requests.js'
import { ARGS, asFile, CALL, FILE, fieldIn, listIn, PART, spellings, toCamel } from './fields.js'

const REQUEST = spellings(
  'contents systemInstruction model cachedContent modelArmorConfig generateContentRequest continuationToken',
)
const EMBEDDING = spellings('content requests instances model')
const CONTENT = keys('role parts')
const RESULT = keys('id name response parts scheduling')
/** These tools have what the provider needs in order to reach another service. */
const WITH_CREDENTIALS = spellings('mcpServers retrieval exaAiSearch parallelAiSearch googleMaps')
const HOSTED = spellings('toolCall toolResponse executableCode codeExecutionResult')
const RUN_BY_CLIENT = spellings('functionDeclarations computerUse')

/** By tool: the IDs of its calls that have no result yet. Neither needs to have an ID, and then they pair in order. */
type OpenCalls = Map<unknown, string[]>

export function readGeminiRequest(body: Json, prompt: Prompt): void {
  assertOneSpelling(body, 'contents')
  for (const inner of listIn(body, 'generateContentRequest')) readGeminiRequest(inner, prompt)
  for (const content of listIn(body, 'systemInstruction')) addAsked(prompt, content, 'system')
  const ids: OpenCalls = new Map()
  let reply: MessageTexts | undefined
  for (const content of listIn(body, 'contents')) {
    // The client keeps each chunk of a stream as a content of its own.
    if (/^(?:model|assistant)$/i.test(content.role)) {
      if (!reply) ids.clear()
      reply ??= new MessageTexts('assistant')
      addParts(reply.addOthers(content, CONTENT), listParts(content), ids)
    } else {
      if (reply) prompt.add(reply)
      reply = undefined
      addAsked(prompt, content, 'user', ids)
    }
  }
  if (reply) prompt.add(reply)
  readSettings(body, REQUEST, prompt, WITH_CREDENTIALS)
  const cache = nameCache(fieldIn(body, 'cachedContent'))
  if (cache) prompt.heldTurns.set(cache, 0)
  // A search does not always show among the reply's parts.
  prompt.hasRunTool ||= hasHostedTools(body)
}

export function hasHostedTools({ tools }: Json): boolean {
  const entries = [tools ?? []].flat().flatMap((tool) => Object.entries(Object(tool)))
  return entries.some(([kind, value]) => value && !RUN_BY_CLIENT.has(kind))
}

/** A client may give a cache's name with or without its project. */
export function nameCache(name: unknown): string | undefined {
  return name ? String(name).split('/').at(-1) : undefined
}

export function readEmbeddings(body: Json, prompt: Prompt): void {
  assertOneSpelling(body, 'content', 'requests', 'instances')
  if (typeof body.content === 'string')
    prompt.addText(new MessageTexts('user').addContent(body, 'content'))
  else
    for (const content of listIn(body, 'content'))
      prompt.addText(addParts(new MessageTexts('user'), listParts(content)))
  for (const item of [...listIn(body, 'requests'), ...listIn(body, 'instances')])
    readEmbeddings(item, prompt)
  readSettings(body, EMBEDDING, prompt)
}

function listParts(content: Json): Json[] {
  assertOneSpelling(content, 'role', 'parts')
  return listIn(content, 'parts')
}

/** Each result of a tool is a message, and so is the rest. */
function addAsked(prompt: Prompt, content: Json, role: Role, ids?: OpenCalls): void {
  const parts = listParts(content)
  for (const result of parts.flatMap((part) => listIn(part, 'functionResponse'))) {
    const texts = new MessageTexts('tool').addOthers(result, RESULT)
    if (isRecord(result.response)) texts.said.push(...listResult(result.response))
    else texts.addContent(result, 'response')
    const open = ids?.get(result.name) ?? []
    const at = result.id ? Math.max(open.indexOf(result.id), 0) : 0
    const [tool_call_id = String(result.name)] = open.splice(at, 1)
    addParts(texts, listIn(result, 'parts'))
    prompt.addResult(texts, tool_call_id)
  }
  const texts = addParts(new MessageTexts(role).addOthers(content, CONTENT), parts)
  if (
    parts.every((part) => fieldIn(part, 'functionResponse')) &&
    texts.said.length + texts.beside.length === 0
  )
    return
  prompt.add(texts, () => ({
    role,
    content: texts.said.map(({ text }) => ({ type: 'text', text })),
  }))
}

/** A result has to be an object, so applications put a plain text under one key. */
function listResult(response: Json): Place[] {
  const [key = '', ...others] = Object.keys(response)
  const isPlain = others.length === 0 && /^(?:output|result|content|error)$/.test(key)
  return isPlain && typeof response[key] === 'string' ? [placeAt(response, key)] : restOf(response)
}

function addParts(texts: MessageTexts, parts: Json[], ids?: OpenCalls): MessageTexts {
  const isOwn = texts.role === 'assistant'
  for (const part of parts) {
    assertOneSpelling(part, 'text')
    if (isOwn && Object.keys(part).some((key) => HOSTED.has(key) && part[key])) {
      texts.addHosted(part)
      continue
    }
    if (isOwn && part.thought) texts.addReasoning(part)
    else if (isOwn) texts.noteSigned(part)
    for (const [key, value] of isOwn && part.thought ? [] : Object.entries<Json>(part)) {
      const name = toCamel(key)
      if (PART.has(key) || !value || (name === 'functionResponse' && texts.role === 'user'))
        continue
      if (name === 'text') texts.said.push(placeAt(part, key))
      else if (/^(?:inline|file)Data$/.test(name) && isRecord(value)) {
        texts.addOthers(value, FILE).addFile(asFile(value), ({ text }) => {
          delete part[key]
          part.text = text
        })
      } else if (name === 'functionCall' && isOwn && isRecord(value)) {
        const open = ids?.get(value.name) ?? []
        const id = value.id ?? (open.length > 0 ? `${value.name}#${open.length + 1}` : value.name)
        ids?.set(value.name, open).get(value.name)?.push(id)
        texts.addOthers(value, CALL).calls.push(new CallPlace(value, ARGS, id, value.name))
      } else listProse(part, key, true, texts.beside)
    }
  }
  return texts
}
