/** A provider's checks as the AI SDK hands them on: in a result, a part of a stream, or an error. */
import { type Json, parseJson, toList } from '../util/json.js'
import { asLabel, type HostedCheck, hasBlock } from '../verdict/hosted.js'
import { readAnthropicReply, toRefusalCheck } from './anthropic.js'
import { readConverse } from './bedrock.js'
import { readGeminiReply } from './gemini.js'
import { AZURE, FILTERED, REFUSAL, readOpenAIError, readOpenAIReply } from './openai-replies.js'

const SOURCES: [provider: RegExp, source: string][] = [
  [/^azure/, AZURE],
  [/bedrock/, 'aws.bedrock'],
  [/vertex/, 'gcp.vertex_ai'],
  [/^google/, 'gcp.gemini'],
]

/** Makes the reader for one call of a model with this `provider`, such as `openai.chat`. */
export function createAiSdkReader(provider = ''): (piece: Json) => HostedCheck[] {
  const source =
    SOURCES.find(([pattern]) => pattern.test(provider))?.[1] ??
    asLabel(provider.split('.')[0]) ??
    'unknown'
  let isExplained = false

  function read(piece: Json): HostedCheck[] {
    if (piece?.type === 'raw') return readBody(piece.rawValue, source)
    if (piece?.type === 'error') return readAiSdkError(piece.error)
    if (piece?.type === 'custom')
      return piece.kind === 'anthropic.fallback' ? [toRefusalCheck(undefined, true)] : []
    if (!piece?.finishReason) return []
    return [
      ...readBody(piece.response?.body, source),
      ...toList(piece.content).flatMap((part) => (part?.type === 'custom' ? read(part) : [])),
      ...readFinish(piece, source),
    ]
  }

  return (piece) => {
    // The block of a railtrace middleware, which has its own span.
    if (piece?.providerMetadata?.railtrace) return []
    const checks = read(piece)
    isExplained ||= hasBlock(checks)
    const finish = piece?.finishReason
    if (isExplained || (finish?.unified ?? finish) !== 'content-filter') return checks
    // The model's own refusal is also reported in this way, with the provider's reason `stop`.
    const isRefusal = finish.raw ? finish.raw === 'stop' : /^(?:openai|azure)\./.test(provider)
    return [...checks, isRefusal && finish.unified ? REFUSAL : { ...FILTERED, source }]
  }
}

/** Only the response's text has all of the provider's error. A gateway's error has it as its cause. */
export function readAiSdkError(error: Json, depth = 0): HostedCheck[] {
  if (!error || depth > 4) return []
  const body = parseJson(error.responseBody) ?? error.data ?? error
  const isRefused = error.statusCode >= 400
  const checks = readOpenAIError({
    status: isRefused ? error.statusCode : undefined,
    error: body instanceof Error ? body.message : (body.response?.error ?? body.error ?? body),
  })
  return checks.length > 0 ? checks : readAiSdkError(error.lastError ?? error.cause, depth + 1)
}

function readBody(body: Json, source: string): HostedCheck[] {
  if (typeof body !== 'object' || !body) return []
  return [...readOpenAIReply(body), ...readAnthropicReply(body), ...readGeminiReply(body, source)]
}

function readFinish(piece: Json, source: string): HostedCheck[] {
  const { finishReason, rawFinishReason, providerMetadata, usage } = piece
  const raw = finishReason.raw ?? rawFinishReason
  const { anthropic, bedrock, amazonBedrock, google, vertex } = providerMetadata ?? {}
  if (raw === 'refusal') return [toRefusalCheck(anthropic?.stopDetails?.category, false)]
  const { trace } = bedrock ?? amazonBedrock ?? {}
  if (trace?.guardrail || /^(?:guardrail_intervened|content_filtered)$/.test(raw)) {
    const outputTokens = usage?.outputTokens?.total ?? usage?.outputTokens
    const counted = typeof outputTokens === 'number' ? { outputTokens } : {}
    return readConverse({ stopReason: raw ?? '', trace, usage: counted }, undefined)
  }
  const gemini = google ?? vertex
  if (!gemini && !source.startsWith('gcp.')) return []
  const { promptFeedback, safetyRatings } = gemini ?? {}
  // For a blocked prompt, the raw reason is the prompt's.
  const candidates = promptFeedback?.blockReason ? [] : [{ finishReason: raw, safetyRatings }]
  return readGeminiReply({ promptFeedback, candidates }, source)
}
