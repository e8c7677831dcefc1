import { z } from 'zod'
import { type Json, parseJson, toList } from '../util/json.js'
import { Fault } from '../verdict/fault.js'
import { asLabel, type HostedCheck } from '../verdict/hosted.js'
import { allow, block, type RailOutcome, transform } from '../verdict/outcome.js'
import { readAnthropicReply } from './anthropic.js'

/** A response of Amazon Bedrock's `ApplyGuardrail`, one of `Converse`, or that one's `trace.guardrail`. */
export type BedrockResult =
  | {
      action: string | undefined
      outputs?: readonly { text?: string | undefined }[] | undefined
      assessments?: readonly object[] | undefined
    }
  | { stopReason: string | undefined; output?: object | undefined; trace?: object | undefined }
  | { inputAssessment?: object | undefined; outputAssessments?: object | undefined }

/** Leaves out `match` and `regex`. */
const findings = z
  .array(
    z.object({
      action: z.string(),
      name: z.string().optional(),
      type: z.string().optional(),
      detected: z.boolean().optional(),
      confidence: z.string().optional(),
      score: z.number().optional(),
    }),
  )
  .default([])

const assessmentSchema = z.object({
  topicPolicy: z.object({ topics: findings }).optional(),
  contentPolicy: z.object({ filters: findings }).optional(),
  wordPolicy: z.object({ customWords: findings, managedWordLists: findings }).optional(),
  sensitiveInformationPolicy: z.object({ piiEntities: findings, regexes: findings }).optional(),
  contextualGroundingPolicy: z.object({ filters: findings }).optional(),
  /** A finding's one key is its result. All that is under it quotes the text. */
  automatedReasoningPolicy: z
    .object({ findings: z.array(z.record(z.string(), z.unknown())).default([]) })
    .optional(),
})
type Assessment = z.output<typeof assessmentSchema>

const texts = z.array(z.object({ text: z.string().optional() })).default([])

const appliedSchema = z.object({
  action: z.enum(['NONE', 'GUARDRAIL_INTERVENED']),
  outputs: texts,
  assessments: z.array(assessmentSchema).default([]),
})

/** Both are keyed by the guardrail's ID. */
const traceSchema = z.object({
  inputAssessment: z.record(z.string(), assessmentSchema).optional(),
  outputAssessments: z.record(z.string(), z.array(assessmentSchema)).optional(),
})

const converseSchema = z.object({
  stopReason: z.string(),
  output: z.object({ message: z.object({ content: texts }).optional() }).optional(),
  usage: z.object({ outputTokens: z.number().optional() }).optional(),
  trace: z.object({ guardrail: traceSchema.optional() }).optional(),
})

const SOURCE = 'aws.bedrock'
const NAME = 'bedrock-guardrail'

/**
 * Reads a response of `ApplyGuardrail` or `Converse`. Bedrock calls masking an intervention too, so
 * it is a `transform` only if something was anonymized, nothing blocked, and the masked text is there.
 *
 * @throws if it is no such response, so that the rail's failure policy applies.
 * @example
 * const rail = { name: 'bedrock', check: async ({ text }) => fromBedrockGuardrail(await apply(text)) }
 */
export function fromBedrockGuardrail(response: BedrockResult): RailOutcome {
  const applied = appliedSchema.safeParse(response).data
  if (applied)
    return decide(applied.assessments, applied.action !== 'NONE', joinTexts(applied.outputs))
  const converse = converseSchema.safeParse(response).data
  const { inputAssessment, outputAssessments } =
    converse?.trace?.guardrail ?? traceSchema.safeParse(response).data ?? {}
  if (!converse && !inputAssessment && !outputAssessments)
    throw new Fault(
      'RailOutcomeError',
      'returned something other than a response of ApplyGuardrail or Converse',
    )
  const assessments = [
    ...Object.values(inputAssessment ?? {}),
    ...Object.values(outputAssessments ?? {}).flat(),
  ]
  const text = joinTexts(converse?.output?.message?.content)
  return decide(assessments, converse?.stopReason === 'guardrail_intervened', text)
}

/** The check that one call of `ApplyGuardrail` is. */
export function readApplyGuardrail(response: unknown, source: unknown, id: unknown): HostedCheck {
  const applied = appliedSchema.safeParse(response).data
  const outcome = applied && decide(applied.assessments, applied.action !== 'NONE', '', id)
  return { name: NAME, type: source === 'OUTPUT' ? 'output' : 'input', source: SOURCE, outcome }
}

/** The check that one call of `InvokeGuardrailChecks` is. It has scores, and leaves the decision to its caller. */
export function readGuardrailChecks(response: Json, lastRole: unknown): HostedCheck {
  const { contentFilter, promptAttack, sensitiveInformation } = response?.results ?? {}
  const scores: Record<string, number> = {}
  for (const part of [contentFilter, promptAttack, sensitiveInformation]) {
    for (const { category, type, severityScore, confidenceScore } of toList(part?.results)) {
      const [label, score] = [asLabel(category ?? type), severityScore ?? confidenceScore]
      if (label && typeof score === 'number') scores[label] = Math.max(score, scores[label] ?? 0)
    }
  }
  return {
    name: 'bedrock-checks',
    type: lastRole === 'assistant' ? 'output' : 'input',
    source: SOURCE,
    outcome: response?.results && allow({ metadata: { scores } }),
  }
}

/** The checks in a response of `Converse`. Only with its trace does it say more than that it stopped. */
export function readConverse(response: unknown, id: unknown): HostedCheck[] {
  const { stopReason, trace, usage } = converseSchema.safeParse(response).data ?? {}
  const { inputAssessment = {}, outputAssessments = {} } = trace?.guardrail ?? {}
  const checks: HostedCheck[] = []
  for (const [type, assessed] of [
    ['input', inputAssessment],
    ['output', outputAssessments],
  ] as const) {
    const [assessedBy] = Object.keys(assessed)
    if (assessedBy === undefined) continue
    checks.push({
      name: NAME,
      type,
      source: SOURCE,
      outcome: decide(Object.values(assessed).flat(), false, '', assessedBy),
    })
  }
  if (stopReason === 'content_filtered')
    checks.push({ name: 'content_filter', type: 'output', source: SOURCE, outcome: block() })
  if (
    stopReason === 'guardrail_intervened' &&
    checks.every(({ outcome }) => outcome?.decision === 'allow')
  ) {
    const type = usage?.outputTokens === 0 ? 'input' : 'output'
    checks.push({ name: NAME, type, source: SOURCE, outcome: decide([], true, undefined, id) })
  }
  return checks
}

/** The checks in a body of `InvokeModel`, or in a chunk of its stream. */
export function readInvocation(bytes: Uint8Array, id: unknown): HostedCheck[] {
  const raw = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
  // Such a body may be an image of many megabytes.
  if (!raw.includes('"amazon-bedrock-') && !raw.includes('"refusal"')) return []
  const body = parseJson(String(raw)) ?? {}
  const { input, outputs } = body['amazon-bedrock-trace']?.guardrail ?? {}
  const hasIntervened = body['amazon-bedrock-guardrailAction'] === 'INTERVENED'
  const outputAssessments = Object.fromEntries(
    toList(outputs)
      .flatMap(Object.entries)
      .map(([key, assessment]) => [key, [assessment]]),
  )
  const trace = { guardrail: { inputAssessment: input, outputAssessments } }
  return [
    ...readConverse({ stopReason: hasIntervened ? 'guardrail_intervened' : '', trace }, id),
    ...readAnthropicReply(body),
  ]
}

function decide(
  assessments: Assessment[],
  intervened: boolean,
  masked: string | undefined,
  id?: unknown,
): RailOutcome {
  const found = assessments
    .flatMap(({ automatedReasoningPolicy: _, ...policies }) =>
      Object.values(policies).flatMap((lists) => Object.values(lists ?? {}).flat()),
    )
    .filter(({ action, detected, score }) => action !== 'NONE' || detected || score !== undefined)
    .map((finding) => ({ ...finding, label: finding.name ?? finding.type ?? 'CUSTOM_WORD' }))
  const labels = (wanted: string) => [
    ...new Set(
      found
        .filter(({ action, detected }) => action === wanted && (detected || action !== 'NONE'))
        .map(({ label }) => label),
    ),
  ]
  const byLabel = (key: 'confidence' | 'score') =>
    Object.fromEntries(
      found
        .filter((finding) => finding[key] !== undefined)
        .map((finding) => [finding.label, finding[key]]),
    )
  const reasoned = assessments
    .flatMap(({ automatedReasoningPolicy }) => automatedReasoningPolicy?.findings ?? [])
    .flatMap((finding) => Object.keys(finding).filter((key) => finding[key] && asLabel(key)))
  const metadata = {
    blocked: labels('BLOCKED'),
    anonymized: labels('ANONYMIZED'),
    detected: labels('NONE'),
    confidence: byLabel('confidence'),
    scores: byLabel('score'),
    ...(reasoned.length > 0 && { automated_reasoning: [...new Set(reasoned)] }),
    guardrail_id: id,
  }
  const isMasked = metadata.anonymized.length > 0
  if (metadata.blocked.length > 0) return block({ metadata })
  if (isMasked && masked !== undefined) return transform(masked, { metadata })
  return intervened || isMasked ? block({ metadata }) : allow({ metadata })
}

function joinTexts(parts: readonly { text?: string | undefined }[] = []): string | undefined {
  const all = parts.flatMap(({ text }) => text ?? [])
  return all.length > 0 ? all.join('\n') : undefined
}
