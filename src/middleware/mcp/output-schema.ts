import { isRecord, type Json } from '../../util/json.js'

const STRING_RULES = ['format', 'pattern', 'minLength', 'maxLength']
/** A number under such a name may be masked, and is then a string. */
const MAY_BE_MASKED =
  /card|phone|mobile|fax|ssn|security|cv[vc]|pass|secret|token$|key$|^(?:pan|tel|pin|number)$/i
const BY_NAME = /^(?:properties|patternProperties|\$defs|definitions)$/
const SAMPLE = /^(?:default|examples|const|enum)$/

/** Takes the rules that a mask would break out of a tool's `outputSchema`. The client would throw on such a result. */
export function loosen(schema: Json, name = ''): void {
  if (Array.isArray(schema)) for (const each of schema) loosen(each, name)
  if (!isRecord(schema)) return
  const types = [schema.type].flat()
  if (!/date|time|duration|uuid|byte|int|float|double/.test(schema.format))
    for (const rule of STRING_RULES) delete schema[rule]
  if (MAY_BE_MASKED.test(name) && /integer|number/.test(types.join()) && !types.includes('string'))
    schema.type = [...types, 'string']
  for (const [key, value] of Object.entries(schema)) {
    if (BY_NAME.test(key) && isRecord(value)) for (const own in value) loosen(value[own], own)
    else if (!SAMPLE.test(key)) loosen(value, name)
  }
}
