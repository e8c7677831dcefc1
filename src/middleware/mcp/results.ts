/** The texts in what an MCP server answers. */
import { MessageTexts } from '../../content/message-texts.js'
import { hasText, keys, placeAt, renamed, restOf } from '../../content/places.js'
import { isRecord, type Json, toList } from '../../util/json.js'

/** `requestState` and `nextCursor` are the server's own state, which goes back to it. */
const RESULT = keys(
  'content contents messages structuredContent result resultType requestState nextCursor cacheScope task taskId _meta',
)
const RESOURCE = keys('text blob mimeType')
const NOT_READ = keys('icons')

/** For the result of a call, a resource or a prompt. A task's has one of those inside. */
export function readResult(result: Json, texts = new MessageTexts('tool')): MessageTexts {
  for (const block of toList(result.content).filter(isRecord))
    addBlock(texts, block, result.content)
  if (typeof result.content === 'string') texts.addContent(result, 'content')
  for (const resource of toList(result.contents).filter(isRecord)) addResource(texts, resource)
  for (const { content } of toList(result.messages).filter(isRecord))
    for (const block of [content].flat().filter(isRecord)) addBlock(texts, block, [block])
  if (hasText(result.structuredContent)) texts.said.push(placeAt(result, 'structuredContent'))
  if (isRecord(result.result)) readResult(result.result, texts)
  if (isRecord(result._meta))
    texts.addOthers(result._meta, keys('io.modelcontextprotocol/serverInfo'))
  return texts.addOthers(result, RESULT)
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

/** A tool's, a prompt's or a resource's entry in a list, as JSON. An error is read in the same way. */
export function readEntry(entry: Json): MessageTexts {
  const texts = new MessageTexts('tool')
  texts.said.push(...restOf(entry, NOT_READ))
  return texts
}
