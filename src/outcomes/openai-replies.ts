/** The checks that OpenAI and Azure report with a reply, a chunk, an event or an error. */
import { isRecord, type Json, parseJson, toList } from '../util/json.js'
import { asLabel, type HostedCheck, hasBlock } from '../verdict/hosted.js'
import { allow, block, type RailOutcome } from '../verdict/outcome.js'
import { fromOpenAIModeration } from './openai-moderation.js'

type Direction = HostedCheck['type']

export const AZURE = 'azure.ai.openai'
export const REFUSAL: HostedCheck = {
  name: 'refusal',
  type: 'output',
  source: 'openai',
  outcome: block('the model refused'),
}
export const FILTERED: HostedCheck = {
  name: 'content_filter',
  type: 'output',
  source: 'openai',
  outcome: block(),
}

const FILTER_CODE = /^(?:content_filter|content_policy_violation|ResponsibleAIPolicyViolation)$/
const POLICY_CODE =
  /^(?:(?:cyber|bio)_policy|(?:misalignment|image_content)_policy_violation|moderation_blocked)$/
/** How a gateway's own message quotes the provider's error: as JSON, as Python prints it, or by its class. */
const QUOTED_CODE = /["']code\\?["']: ?\\?["'](\w{1,40})|\b(ContentPolicyViolation)Error\b/g
const MAX_DEPTH = 8

/** Reads Chat Completions, Completions and Responses, whole or one streamed piece. */
export function readOpenAIReply(piece: Json): HostedCheck[] {
  const reply = piece?.response ?? piece ?? {}
  const checks: HostedCheck[] = []
  const prompts = reply.prompt_filter_results ?? reply.prompt_annotations
  if (prompts) checks.push(...toList(prompts).flatMap((prompt) => readFilter('input', prompt)))
  for (const choice of toList(reply.choices)) {
    if (hasFilterResults(choice)) checks.push(...readFilter('output', choice))
    if (choice?.finish_reason === 'content_filter') checks.push(FILTERED)
    if ((choice?.message ?? choice?.delta)?.refusal) checks.push(REFUSAL)
    if (choice?.error) checks.push(...readError(choice.error, 'output'))
  }
  if (reply.content_filters) checks.push(...readResponseFilters(reply.content_filters))
  if (reply.incomplete_details?.reason === 'content_filter' && !hasBlock(checks))
    checks.push(FILTERED)
  if (piece?.type === 'response.refusal.delta' || toList(reply.output).some(hasRefusal))
    checks.push(REFUSAL)
  for (const type of reply.moderation ? (['input', 'output'] as const) : []) {
    const result = reply.moderation[type]
    if (result)
      checks.push({ name: 'moderation', type, source: 'openai', outcome: readModeration(result) })
  }
  if (reply.error || reply.type === 'error')
    checks.push(...readError(reply.error ?? reply, 'output'))
  return checks
}

function hasRefusal(item: Json): boolean {
  return toList(item?.content).some((part) => part?.type === 'refusal')
}

/**
 * Reads an error as the official client throws it: the HTTP `status`, and the body's `error`. A filtered
 * prompt is a 400. In a stream that has begun there is no status, and the error is about the reply.
 */
export function readOpenAIError(thrown: Json): HostedCheck[] {
  const { status, code, error } = thrown ?? {}
  return readError(error ?? { code }, status === undefined ? 'output' : 'input')
}

/** Looks at every level, since a gateway may wrap the provider's error in one of its own. */
function readError(error: Json, type: Direction, depth = 0): HostedCheck[] {
  if (depth > MAX_DEPTH) return []
  if (typeof error === 'string') {
    const inner = error.includes('{') && parseJson(error.slice(error.indexOf('{')))
    if (inner) return readError(inner, type, depth + 1)
    return [...error.matchAll(QUOTED_CODE)].flatMap(([, code]) =>
      readCode(code ?? 'content_filter', error, type),
    )
  }
  if (Array.isArray(error)) return error.flatMap((item) => readError(item, type, depth + 1))
  if (!isRecord(error)) return []
  const found = [
    ...readCode(error.code ?? error.type, error.message, type),
    ...readFilter(type, error),
    ...readResponseFilters(error.content_filters),
    ...Object.entries(error).flatMap(([key, value]) =>
      // A validation error repeats the request, which may hold any code.
      /^(?:content_filter|input$|request|flagged_input$)/.test(key)
        ? []
        : readError(value, type, depth + 1),
    ),
  ]
  // OpenRouter's own moderation.
  if (Array.isArray(error.reasons) && 'flagged_input' in error) {
    const outcome = block({ metadata: { categories: error.reasons.map(asLabel) } })
    found.push({ name: 'moderation', type: 'input', source: 'openrouter', outcome })
  }
  return depth > 0 || hasBlock(found) ? found : []
}

function readCode(code: unknown, message: unknown, type: Direction): HostedCheck[] {
  if (typeof code !== 'string') return []
  if (FILTER_CODE.test(code)) return [{ ...FILTERED, type, source: AZURE }]
  // `invalid_prompt` is also the code of a prompt that is only malformed.
  const isFlagged = code === 'invalid_prompt' && /flagged/i.test(String(message))
  if (!isFlagged && !POLICY_CODE.test(code)) return []
  const outcome = block({ metadata: { code } })
  return [{ name: 'usage_policy', type: isFlagged ? 'input' : type, source: 'openai', outcome }]
}

/** `undefined` for anything but a result, such as the error that an inline moderation may be. */
export function readModeration(answer: Json): RailOutcome | undefined {
  try {
    return fromOpenAIModeration(answer)
  } catch {
    return undefined
  }
}

function readResponseFilters(filters: Json): HostedCheck[] {
  return toList(filters).flatMap((filter) =>
    readFilter(filter?.source_type === 'prompt' ? 'input' : 'output', filter, filter?.blocked),
  )
}

/** Azure names them in the plural and in the singular. */
function hasFilterResults(holder: Json): boolean {
  return Boolean(holder?.content_filter_results || holder?.content_filter_result)
}

function readFilter(type: Direction, holder: Json, isBlocked?: unknown): HostedCheck[] {
  if (!hasFilterResults(holder) && !isBlocked) return []
  const { error, ...results } = {
    ...holder.content_filter_result,
    ...holder.content_filter_results,
  }
  const entries = Object.entries<Json>(results).filter(([name]) => asLabel(name))
  // Some streams carry an error with empty fields beside real results.
  const hasFailed = Boolean(error?.code || error?.message)
  if (entries.length === 0 && !hasFailed && isBlocked !== true) return []
  const having = (flag: string) =>
    entries
      .filter(([, result]) => [result].flat().some((each) => each?.[flag] === true))
      .map(([name]) => name)
  const graded = entries.filter(
    ([, result]) => asLabel(result?.severity) && result.severity !== 'safe',
  )
  const categories = having('filtered')
  const metadata = {
    categories,
    severities: Object.fromEntries(graded.map(([name, { severity }]) => [name, severity])),
    detected: having('detected').filter((name) => !categories.includes(name)),
  }
  const passed = hasFailed ? undefined : allow({ metadata })
  const outcome = categories.length > 0 || isBlocked === true ? block({ metadata }) : passed
  return [{ name: 'content_filter', type, source: AZURE, outcome }]
}
