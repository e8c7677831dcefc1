/** What a provider wrote and has to get back as it came: signed reasoning, and the work of its own tools. */
import { digest } from '../util/digest.js'
import { isRecord, type Json } from '../util/json.js'

const SIGNATURE = /(?:signature|encrypted_?content|redacted_?data)$/i
const OPAQUE = /^[\w+/=.-]+$/
/** A call of one of the provider's own tools, or its result, in a reply that a client sends back. */
const HOSTED = /^(?:server|mcp)_tool_(?:use|call)$|_tool_(?:call_)?result$|^tool-result$/

export function isHosted(part: Json): boolean {
  return HOSTED.test(part.type) || part.providerExecuted === true
}

/** The signatures and the encrypted states in `value`, at any depth. */
export function listSignatures(value: Json, found: string[] = []): string[] {
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return found
  for (const key in value) {
    const item = value[key]
    const isSealed =
      SIGNATURE.test(key) || (key === 'data' && /encrypted|redacted/.test(value.type))
    if (typeof item !== 'string') listSignatures(item, found)
    else if (isSealed && OPAQUE.test(item)) found.push(item)
  }
  return found
}

/** Whether a part sums up earlier turns. The AI SDK says so in the part's metadata. */
export function isCompaction({ type, providerOptions, providerMetadata }: Json): boolean {
  const own = providerOptions ?? providerMetadata
  const types = [type, ...(isRecord(own) ? Object.values(own).map((each) => each?.type) : [])]
  return types.some((each) => /^compaction/.test(each))
}

/**
 * The name of the turns that a compaction sums up. One with no signature has none: two users can have the same
 * summary, word for word.
 */
export function nameCompaction(part: Json): string | undefined {
  const signatures = isCompaction(part) ? listSignatures(part) : []
  if (signatures.length === 0) return undefined
  return digest([part.content ?? part.text, ...signatures.sort()].join('\0'))
}
