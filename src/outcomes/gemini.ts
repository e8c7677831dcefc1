/** The safety checks in a response of Gemini's, or in a chunk of its stream. */
import { type Json, toList } from '../util/json.js'
import { asLabel, type HostedCheck } from '../verdict/hosted.js'
import { allow, block } from '../verdict/outcome.js'

const BLOCKING_FINISH =
  /^(?:(?:IMAGE_)?(?:SAFETY|RECITATION|PROHIBITED_CONTENT)|BLOCKLIST|SPII|MODEL_ARMOR)$/

export function readGeminiReply(response: Json, source = 'gcp.gemini'): HostedCheck[] {
  const { blockReason, safetyRatings } = response?.promptFeedback ?? {}
  const promptBlock = /UNSPECIFIED$/.test(blockReason) ? undefined : blockReason
  return [
    ...toCheck('input', source, promptBlock, safetyRatings),
    ...toList(response?.candidates).flatMap((candidate) => {
      const reason = BLOCKING_FINISH.test(candidate?.finishReason) && candidate.finishReason
      return toCheck('output', source, reason, candidate?.safetyRatings)
    }),
  ]
}

/** The messages beside a reason may quote the text, and are left out. */
function toCheck(
  type: HostedCheck['type'],
  source: string,
  reason: unknown,
  given: Json,
): HostedCheck[] {
  const ratings = toList(given).filter((rating) => asLabel(rating?.category))
  if (!reason && ratings.length === 0) return []
  const rated = ratings.filter(
    ({ probability }) => asLabel(probability) && probability !== 'NEGLIGIBLE',
  )
  const categories = ratings.filter(({ blocked }) => blocked).map(({ category }) => category)
  const metadata = {
    code: asLabel(reason),
    categories,
    probabilities: Object.fromEntries(rated.map((each) => [each.category, each.probability])),
  }
  const outcome = reason || categories.length > 0 ? block({ metadata }) : allow({ metadata })
  return [{ name: 'safety', type, source, outcome }]
}
