import { z } from 'zod'
import { throughMarkup } from '../content/search.js'
import { MAX_OPEN } from '../detectors/patterns.js'
import { findOpenSecret, findSecrets, SECRET_LABELS } from '../detectors/secrets.js'
import type { Rail } from '../engine/types.js'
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

const detector = { find: throughMarkup(findSecrets), readsKeys: true, reach: MAX_OPEN + 200 }

/**
 * A rail that blocks on, or masks, providers' API keys, JWTs, private keys, bearer tokens, and
 * passwords and keys that stand beside their names.
 *
 * @example
 * createRails({ output: [secretsRail()] })
 */
export function secretsRail(options: SecretsRailOptions = {}): Rail {
  const checked = validate(optionsSchema, options, 'secretsRail')
  return createDetectorRail(checked, () => detector, {
    own: 'secrets',
    labels: SECRET_LABELS,
    isLocal: true,
    guardsData: true,
    findsSecrets: true,
    findOpen: findOpenSecret,
  })
}
