import { asLabel, type HostedCheck } from '../outcomes/hosted.js'
import { block } from '../verdict/outcome.js'
import { hookCreate } from './lazy-client.js'
import type { Library, Untyped } from './patch.js'
import { observeModelCall } from './provider-call.js'

const onModelCall = hookCreate((parent) => observeModelCall(parent, readRefusal))

export const anthropic = {
  name: '@anthropic-ai/sdk',
  versions: { from: '0.52.0', below: '2' },
  methods: ({ Anthropic }) => [
    [Anthropic.Messages.prototype, 'create', onModelCall],
    [Anthropic.Beta.Messages.prototype, 'create', onModelCall],
  ],
} as const satisfies Library

/** Reads a message, or an event of its stream. The `explanation` may quote the text, and is left out. */
function readRefusal(piece: Untyped): HostedCheck[] {
  const { stop_reason, stop_details } = piece?.delta ?? piece ?? {}
  if (stop_reason !== 'refusal') return []
  const outcome = block({ metadata: { category: asLabel(stop_details?.category) } })
  return [{ name: 'refusal', type: 'output', source: 'anthropic', outcome }]
}
