/** The refusals in a message of Anthropic's, or in an event of its stream. */
import { type Json, toList } from '../util/json.js'
import { asLabel, type HostedCheck } from '../verdict/hosted.js'
import { block } from '../verdict/outcome.js'

export function readAnthropicReply(piece: Json): HostedCheck[] {
  const blocks = piece?.content_block ? [piece.content_block] : toList(piece?.content)
  const checks = blocks
    .filter((each) => each?.type === 'fallback')
    .filter(({ trigger }) => (trigger?.type ?? 'refusal') === 'refusal')
    .map(({ trigger }) => toRefusalCheck(trigger?.category, true))
  const { stop_reason, stop_details } = piece?.delta ?? piece ?? {}
  if (stop_reason === 'refusal') checks.push(toRefusalCheck(stop_details?.category, false))
  return checks
}

/** A refusal's `explanation` may quote the text, and is left out. */
export function toRefusalCheck(category: unknown, hasFallback: boolean): HostedCheck {
  const metadata = { category: asLabel(category), fallback: hasFallback || undefined }
  const outcome = block({ metadata })
  return { name: 'refusal', type: 'output', source: 'anthropic', outcome, wentOn: hasFallback }
}
