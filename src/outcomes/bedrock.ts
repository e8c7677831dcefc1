import { z } from 'zod'
import { RailFault } from '../verdict/fault.js'
import { allow, block, type RailOutcome, transform } from '../verdict/outcome.js'

/** The response of Amazon Bedrock's `ApplyGuardrail`. */
export interface BedrockResult {
  action: string | undefined
  outputs?: readonly { text?: string | undefined }[] | undefined
  assessments?: readonly object[] | undefined
}

/** Leaves out `match` and `regex`. */
const findings = z
  .array(
    z.object({
      action: z.string(),
      name: z.string().optional(),
      type: z.string().optional(),
      detected: z.boolean().optional(),
    }),
  )
  .default([])

const responseSchema = z.object({
  action: z.enum(['NONE', 'GUARDRAIL_INTERVENED']),
  outputs: z.array(z.object({ text: z.string().optional() })).default([]),
  assessments: z
    .array(
      z.object({
        topicPolicy: z.object({ topics: findings }).optional(),
        contentPolicy: z.object({ filters: findings }).optional(),
        wordPolicy: z.object({ customWords: findings, managedWordLists: findings }).optional(),
        sensitiveInformationPolicy: z
          .object({ piiEntities: findings, regexes: findings })
          .optional(),
        contextualGroundingPolicy: z.object({ filters: findings }).optional(),
      }),
    )
    .default([]),
})

/**
 * Reads a response of `ApplyGuardrail`. Bedrock calls masking an intervention too, so it is a
 * `transform` only if something was anonymized and nothing blocked.
 * @throws if it is no such response, so that the rail's failure policy applies.
 */
export function fromBedrockGuardrail(response: BedrockResult): RailOutcome {
  const parsed = responseSchema.safeParse(response).data
  if (!parsed)
    throw new RailFault(
      'RailOutcomeError',
      'returned something other than a response of ApplyGuardrail',
    )
  const found = parsed.assessments
    .flatMap((policies) =>
      Object.values(policies).flatMap((lists) => Object.values(lists ?? {}).flat()),
    )
    .filter(({ action, detected }) => action !== 'NONE' || detected)
  const labels = (wanted: string) => [
    ...new Set(
      found
        .filter(({ action }) => action === wanted)
        .map(({ name, type }) => name ?? type ?? 'CUSTOM_WORD'),
    ),
  ]
  const metadata = {
    blocked: labels('BLOCKED'),
    anonymized: labels('ANONYMIZED'),
    detected: labels('NONE'),
  }
  if (parsed.action === 'NONE') return allow({ metadata })
  const texts = parsed.outputs.flatMap(({ text }) => text ?? [])
  const masked = metadata.blocked.length === 0 && metadata.anonymized.length > 0 && texts.length > 0
  return masked ? transform(texts.join('\n'), { metadata }) : block({ metadata })
}
