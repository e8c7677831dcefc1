import { MessageTexts, type Role } from '../../../content/message-texts.js'
import { keys, type Place, placeAt, restOf } from '../../../content/places.js'
import type { Prompt } from '../../../content/prompt.js'
import { listProse } from '../../../content/prose.js'
import { CallPlace } from '../../../content/tool-calls.js'
import { isRecord, type Json, toList } from '../../../util/json.js'
import { assertOneSpelling, readSettings } from '../../requests.js'
import { ARGS, asFile, CALL, FILE, fieldIn, listIn, PART, spellings, toCamel } from './fields.js'

const REQUEST = spellings(
  'contents systemInstruction model cachedContent safetySettings modelArmorConfig serviceTier generateContentRequest ttl expireTime',
)
const EMBEDDING = spellings('content requests instances model taskType')
const CONTENT = keys('role parts')
const RESULT = keys('id name response parts scheduling')
/** These tools have what the provider needs in order to reach another service. */
const WITH_CREDENTIALS = spellings('mcpServers retrieval exaAiSearch parallelAiSearch googleMaps')
const HOSTED = spellings('toolCall toolResponse executableCode codeExecutionResult')
const RUN_BY_CLIENT = spellings('functionDeclarations computerUse')

export function readGeminiRequest(body: Json, prompt: Prompt): void {
  assertOneSpelling(body, 'contents')
  for (const inner of listIn(body, 'generateContentRequest')) readGeminiRequest(inner, prompt)
  for (const content of listIn(body, 'systemInstruction')) addAsked(prompt, content, 'system')
  /** By tool: the ID of its last call. Neither a call nor its result needs to have one. */
  const ids = new Map<unknown, unknown>()
  let reply: MessageTexts | undefined
  for (const content of listIn(body, 'contents')) {
    // The client keeps each chunk of a stream as a content of its own.
    if (/^(?:model|assistant)$/i.test(content.role)) {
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
  const kinds = toList(body.tools).flatMap((tool) => Object.keys(Object(tool)))
  prompt.hasRunTool ||= kinds.some((kind) => !RUN_BY_CLIENT.has(kind))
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
function addAsked(prompt: Prompt, content: Json, role: Role, ids?: Map<unknown, unknown>): void {
  const parts = listParts(content)
  for (const result of parts.flatMap((part) => listIn(part, 'functionResponse'))) {
    const texts = new MessageTexts('tool').addOthers(result, RESULT)
    if (isRecord(result.response)) texts.said.push(...listResult(result.response))
    else texts.addContent(result, 'response')
    const tool_call_id = String(
      (ids?.has(result.id) ? result.id : ids?.get(result.name)) ?? result.name,
    )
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

function addParts(texts: MessageTexts, parts: Json[], ids?: Map<unknown, unknown>): MessageTexts {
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
        const id = value.id ?? value.name
        ids?.set(value.name, id).set(id, id)
        texts.addOthers(value, CALL).calls.push(new CallPlace(value, ARGS, id, value.name))
      } else listProse(part, key, true, texts.beside)
    }
  }
  return texts
}
