/** The texts in what an MCP server sends. A key is read unless it is known to hold none. */
import { definitionIn } from '../../content/definitions.js'
import { MessageTexts } from '../../content/message-texts.js'
import { hasText, keys, placeAt, renamed, restOf } from '../../content/places.js'
import { isRecord, type Json, toList } from '../../util/json.js'

/** These keys hold the protocol's terms or the server's state, and are not checked. */
const TERMS =
  'resultType requestState nextCursor cursor cacheScope taskId progressToken elicitationId status level createdAt lastUpdatedAt protocolVersion supportedVersions capabilities icons'
const READ = keys(`${TERMS} content contents messages structuredContent result task _meta`)
const META = keys(
  'progressToken traceparent io.modelcontextprotocol/serverInfo io.modelcontextprotocol/related-task',
)
const RESOURCE = keys('text blob mimeType')
const ENTRY = keys('icons')

/** For a result, or for the parameters of a notification or a request. `apart` are keys that are read elsewhere. */
export function readMessage(
  body: Json,
  apart: readonly string[] = [],
  texts = new MessageTexts('tool'),
): MessageTexts {
  if (!isRecord(body)) return texts
  for (const holder of [body, ...toList(body.messages).filter(isRecord)]) {
    if (typeof holder.content === 'string') texts.addContent(holder, 'content')
    const blocks = Array.isArray(holder.content) ? holder.content : [holder.content]
    for (const block of blocks.filter(isRecord)) addBlock(texts, block, blocks)
    if (holder !== body) texts.addOthers(holder, keys('content'))
  }
  for (const resource of toList(body.contents).filter(isRecord)) addResource(texts, resource)
  if (hasText(body.structuredContent)) texts.said.push(placeAt(body, 'structuredContent'))
  for (const key of ['result', 'task'])
    if (isRecord(body[key])) readMessage(body[key], [], texts)
    else if (hasText(body[key])) texts.said.push(placeAt(body, key))
  if (isRecord(body._meta)) texts.beside.push(...restOf(body._meta, META))
  texts.beside.push(...restOf(body, apart.length > 0 ? new Set([...READ, ...apart]) : READ))
  return texts
}

export function hasTexts({ said, beside, pdfs, problem }: MessageTexts): boolean {
  return said.length + beside.length + pdfs.length > 0 || problem !== undefined
}

function addBlock(texts: MessageTexts, block: Json, list: Json[]): void {
  if (isRecord(block.resource)) {
    addResource(texts, block.resource)
    texts.addOthers(block, keys('resource'))
  } else texts.addPart(list, block)
}

function addResource(texts: MessageTexts, resource: Json): void {
  if (typeof resource.text === 'string') texts.said.push(placeAt(resource, 'text'))
  if (typeof resource.blob === 'string') {
    const file = renamed(resource, { data: 'blob', mimeType: 'mimeType', filename: 'uri' })
    texts.addFile(file, ({ text }) => {
      delete resource.blob
      Object.assign(resource, { mimeType: 'text/plain', text })
    })
  }
  texts.addOthers(resource, RESOURCE)
}

/** An entry of a list, or an error, as JSON. The names in a tool's or a prompt's definition stay. */
export function readEntry(entry: Json, isDefinition = false): MessageTexts {
  const texts = new MessageTexts('tool')
  texts.said.push(...(isDefinition ? definitionIn : restOf)(entry, ENTRY))
  return texts
}
