/** The checks that OpenAI and Azure report with a reply, a chunk, an event or an error. */
import { allow, block, type RailOutcome } from '../verdict/outcome.js'
import { asLabel, type HostedCheck } from './hosted.js'
import { fromOpenAIModeration } from './openai-moderation.js'

// biome-ignore lint/suspicious/noExplicitAny: a provider's JSON, which is read with care
type Json = any

const AZURE = 'azure.ai.openai'
const REFUSAL: HostedCheck = {
  name: 'refusal',
  type: 'output',
  source: 'openai',
  outcome: block('the model refused'),
}
const FILTERED: HostedCheck = {
  name: 'content_filter',
  type: 'output',
  source: 'openai',
  outcome: block(),
}

/** Reads Chat Completions and Responses, whole or one streamed piece. */
export function readOpenAIReply(piece: Json): HostedCheck[] {
  const reply = piece?.response ?? piece ?? {}
  const checks: HostedCheck[] = []
  for (const prompt of toList(reply.prompt_filter_results))
    checks.push(...readFilter('input', prompt?.content_filter_results))
  for (const choice of toList(reply.choices)) {
    if (choice?.content_filter_results)
      checks.push(...readFilter('output', choice.content_filter_results))
    if (choice?.finish_reason === 'content_filter') checks.push(FILTERED)
    if ((choice?.message ?? choice?.delta)?.refusal) checks.push(REFUSAL)
  }
  checks.push(...readResponseFilters(reply.content_filters))
  const isFiltered = reply.incomplete_details?.reason === 'content_filter'
  if (isFiltered && !checks.some(({ outcome }) => outcome?.decision === 'block'))
    checks.push(FILTERED)
  const parts = toList(reply.output).flatMap((item) => toList(item?.content))
  if (piece?.type === 'response.refusal.delta' || parts.some((part) => part?.type === 'refusal'))
    checks.push(REFUSAL)
  for (const type of reply.moderation ? (['input', 'output'] as const) : []) {
    const result = reply.moderation[type]
    if (result)
      checks.push({ name: 'moderation', type, source: 'openai', outcome: readModeration(result) })
  }
  return checks
}

/** Azure answers a filtered prompt with a 400. In a stream that has begun, the error is about the reply. */
export function readOpenAIError(error: Json): HostedCheck[] {
  if (error?.code !== 'content_filter') return []
  const type = error.status === undefined ? 'output' : 'input'
  const { innererror, content_filters } = error.error ?? {}
  return [
    { ...FILTERED, type, source: AZURE },
    ...readFilter(type, innererror?.content_filter_result ?? innererror?.content_filter_results),
    ...readResponseFilters(content_filters),
  ]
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
    readFilter(
      filter?.source_type === 'prompt' ? 'input' : 'output',
      filter?.content_filter_results,
    ),
  )
}

function readFilter(type: HostedCheck['type'], results: Json): HostedCheck[] {
  const entries = Object.entries<Json>(results ?? {}).filter(([name]) => asLabel(name))
  if (entries.length === 0) return []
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
  const passed = results.error ? undefined : allow({ metadata })
  return [
    {
      name: 'content_filter',
      type,
      source: AZURE,
      outcome: categories.length > 0 ? block({ metadata }) : passed,
    },
  ]
}

function toList(value: Json): Json[] {
  return Array.isArray(value) ? value : []
}
