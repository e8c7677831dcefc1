/** The one walker for a value whose shape railtrace does not know. It finds all that a person might read. */
import { isRecord, type Json } from '../util/json.js'
import { hasText, joinPlaces, type Key, type Place, placeAt } from './places.js'

/** Keys under which a provider has IDs, counts and its own terms. */
const TERM =
  /^(?:type|role|format|id|status|detail|phase|model|obfuscation|tool_name|server_(?:name|label)|namespace|execution|severity|sourceType|error_code)$|_(?:id|type|reason|at|format)$|[a-z]I[dD]$/
const SETTING = /^(?:logprobs|cache_control|providerOptions|category_applied_input_types)$/
/** These keys normally hold only counts and protocol terms. A value that is neither is still read as prose. */
const COUNTS = /^usage(?:Metadata)?$/
/** The blocks in which a provider lists the application's own tools. */
const LISTING = /^(?:mcp_list_tools|mcp_tool_listing|tool_search_output|additional_tools)$/
const SIGNED = /signature|encrypted|redacted|fingerprint|_b64$/i
/** Keys under which a tool's or a user's own data begins. In there, no key says that a value is harmless. */
const DATA = /^(?:input|output|result|arguments|json|structured_?[cC]ontent|parsed(?:_\w+)?)$/
const ID_LIKE = /^[\w.:+/=-]*$/
const BASE64 = /^[\w+/=-]*$/
/** Base64 of this length is a file's bytes, or a provider's sealed state. */
const MIN_BLOB = 1024

/** The places of the prose in `holder[key]`. */
export function listProse(holder: Json, key: Key, isData = false, found: Place[] = []): Place[] {
  const value = holder[key]
  if (!value || value === true) return found
  const isProviders = typeof key === 'string' && (!isData || typeof holder.type === 'string')
  if (typeof value === 'string') {
    const isTerm = isProviders && TERM.test(key) && ID_LIKE.test(value)
    if (!isTerm && !isBlob(holder, key)) found.push(placeAt(holder, key))
    return found
  }
  if (ArrayBuffer.isView(value) || (isProviders && SETTING.test(key))) return found
  if (key === 'tools' && LISTING.test(holder.type)) return found
  if (!isData && COUNTS.test(key as string) && !/[ @]|[\w-]{32}"[,}\]]/.test(JSON.stringify(value)))
    return found
  const holdsData = isData || DATA.test(key as string)
  if (holdsData && isPlainData(value)) {
    if (hasText(value)) found.push(placeAt(holder, key))
  } else if (typeof value === 'object') {
    for (const inner of Array.isArray(value) ? value.keys() : Object.keys(value))
      listProse(value, inner, holdsData, found)
  }
  return found
}

/** The same for each field of `holder` that is not `known`. */
export function listOtherProse(holder: Json, known?: ReadonlySet<string>): Place[] {
  const found: Place[] = []
  for (const key in holder) if (!known?.has(key)) listProse(holder, key, false, found)
  return found
}

/** The prose in `value`, one string to a line. */
export function readProse(value: unknown): string {
  return joinPlaces(listProse([value], 0)).text
}

function isBlob(holder: Json, key: Key): boolean {
  const value = holder[key]
  if (typeof value !== 'string') return false
  const isNamed =
    SIGNED.test(key as string) ||
    (key === 'data' && /encrypted|redacted|^base64$/.test(holder.type))
  const isSigned = isNamed && (typeof holder.type === 'string' || value.length >= 64)
  return (isSigned || value.length >= MIN_BLOB) && BASE64.test(value)
}

/** Whether a value in someone's data is best read whole, as JSON: a number, or an object that is no provider's block. */
function isPlainData(value: Json): boolean {
  if (!isRecord(value)) return typeof value === 'number'
  return typeof value.type !== 'string' && !Object.keys(value).some((key) => isBlob(value, key))
}

/** Whether a field says nothing. Some providers send every field of their protocol, with empty strings in it. */
export function isBlank(value: unknown): boolean {
  return typeof value === 'object' && value !== null ? Object.values(value).every(isBlank) : !value
}
