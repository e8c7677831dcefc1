import { z } from 'zod'
import { Fault } from '../verdict/fault.js'
import { allow, block, type RailOutcome } from '../verdict/outcome.js'

/** One result of OpenAI's moderation endpoint. */
export interface ModerationResult {
  flagged: boolean
  categories?: object | undefined
  category_scores?: object | undefined
}

const resultSchema = z.object({
  flagged: z.boolean(),
  categories: z.record(z.string(), z.boolean().nullable()).default({}),
  category_scores: z.record(z.string(), z.number().nullable()).default({}),
})

const answerSchema = z.union([
  z.object({ results: z.array(resultSchema).min(1) }).transform(({ results }) => results),
  resultSchema.transform((result) => [result]),
])

/**
 * Reads a moderation result, or the whole response. The evidence is the flagged categories and
 * their scores.
 * @throws if it is neither, so that the rail's failure policy applies.
 */
export function fromOpenAIModeration(
  answer: ModerationResult | { results: readonly ModerationResult[] },
): RailOutcome {
  const results = answerSchema.safeParse(answer).data
  if (!results)
    throw new Fault('RailOutcomeError', 'returned something other than a moderation result')
  const flagged = results.filter((result) => result.flagged)
  if (flagged.length === 0) return allow()
  const scores: Record<string, number | undefined> = {}
  for (const { categories, category_scores } of flagged) {
    for (const name of Object.keys(categories).filter((name) => categories[name])) {
      const score = category_scores[name] ?? undefined
      scores[name] = score === undefined ? scores[name] : Math.max(score, scores[name] ?? 0)
    }
  }
  return block({ metadata: { categories: Object.keys(scores), scores } })
}
