/** The blocks of a message, which a stream also has in `message_start` and `content_block_start`. */
import { keys, removeFrom } from '../../../content/places.js'
import { JSON_INPUT } from '../../../content/tool-calls.js'
import { isRecord, type Json, toList } from '../../../util/json.js'
import { callAt, othersIn, sealed, textAt } from '../../pieces.js'
import type { Piece } from '../../protocol.js'

export const MESSAGE = keys('content stop_sequence error')
const TEXT = keys('text')
const CALL = keys('name input')

export const isCall = (block: Json): boolean => /tool_use$/.test(block.type)
/** All but `tool_use` are the provider's own tools. */
export const hasRun = (block: Json): boolean => block.type !== 'tool_use'
export const isReasoning = (block: Json): boolean => /^(?:thinking|compaction)$/.test(block.type)
/** The provider refuses such a block in a later turn if it was edited. */
export const isSigned = (block: Json): boolean =>
  Boolean(block.signature || block.encrypted_content)

export function readReplyMessage(message: Json): Piece[] {
  const blocks = toList(message.content).filter(isRecord)
  const pieces = blocks.flatMap((block) => {
    if (isReasoning(block))
      return sealed(
        block,
        undefined,
        () => isSigned(block),
        () => removeFrom(message.content, block),
      )
    if (!isCall(block)) return readBlock(block, block)
    return [
      callAt(block, JSON_INPUT, block.id, block.name, hasRun(block)),
      ...othersIn(block, CALL),
    ]
  })
  const text = Array.isArray(message.content) ? [] : textAt(message, 'content')
  return [...text, ...pieces, ...othersIn(message, MESSAGE)]
}

/** A block, or a delta, that is neither sealed nor a tool call. */
export function readBlock(block: Json, key: unknown): Piece[] {
  if (/^(?:redacted_thinking|fallback)$/.test(block.type)) return []
  if (!/^text(?:_delta)?$/.test(block.type)) return othersIn(block)
  return [...textAt(block, 'text', { block: key }), ...othersIn(block, TEXT)]
}
