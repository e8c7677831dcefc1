import { z } from 'zod'
import { joinTextParts, type Message } from '../content/messages.js'
import { type Detector, throughMarkup } from '../content/search.js'
import { MAX_OPEN } from '../detectors/patterns.js'
import { findOpenSecret, findSecrets, SECRET_LABELS } from '../detectors/secrets.js'
import { isMadeOfWords } from '../detectors/stand-ins.js'
import type { Rail, RailInput } from '../engine/types.js'
import { aName, validate } from '../util/validate.js'
import { createDetectorRail, type FindingOptions, findingShape } from './detector-check.js'

/** The options of `secretsRail`. */
export interface SecretsRailOptions extends Omit<FindingOptions, 'restore'> {
  /** Default `secrets`. */
  name?: string | undefined
}

const optionsSchema = z
  .strictObject({
    name: aName.default('secrets'),
    ...findingShape,
    // A private key's first line, or a header's name.
    contextSize: z.int().min(0).default(50),
  })
  .omit({ restore: true })

const find = throughMarkup(findSecrets)
/** Each candidate costs a search of the conversation, so only this many are tried. */
const MAX_INVENTED = 20

/** A password of plain words that the model made up in a tool call's code, as for a test, is nobody's secret. */
function toDetector({ messages = [] }: RailInput): Detector {
  let invented: Map<string, boolean> | undefined
  function isInvented(value: string): boolean {
    invented ??= new Map()
    if (!invented.has(value) && invented.size < MAX_INVENTED) {
      const holds = (json: string) => json.includes(value)
      const first = messages.findIndex(
        (message) =>
          holds(joinTextParts(message)) ||
          message.tool_calls?.some((call) => holds(call.function.arguments)),
      )
      invented.set(value, first > 0 && !holds(joinTextParts(messages[first] as Message)))
    }
    return invented.get(value) === true
  }
  return {
    readsKeys: true,
    reach: MAX_OPEN + 200,
    find: (text, onMatch) =>
      find(text, (label, start, end) => {
        const value = text.slice(start, end)
        const isQuoted = /["']/.test(text[start - 1] ?? '')
        const mayBeInvented =
          label === 'password' && isQuoted && /^[\w!-]+$/.test(value) && isMadeOfWords(value)
        if (!mayBeInvented || !isInvented(value)) onMatch(label, start, end)
      }),
  }
}

/**
 * A rail that blocks on, or masks, providers' API keys, JWTs, private keys, bearer tokens, and
 * passwords and keys that stand beside their names.
 *
 * @example
 * createRails({ output: [secretsRail()] })
 */
export function secretsRail(options: SecretsRailOptions = {}): Rail {
  const checked = validate(optionsSchema, options, 'secretsRail')
  return createDetectorRail(checked, toDetector, {
    own: 'secrets',
    labels: SECRET_LABELS,
    isLocal: true,
    guardsData: true,
    findsSecrets: true,
    findOpen: findOpenSecret,
  })
}
