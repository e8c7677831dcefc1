import { readAnthropicReply } from '../outcomes/anthropic.js'
import { hookCreate, onRequest } from './lazy-client.js'
import { ifPresent, type Library } from './patch.js'
import { observeModelCall } from './provider-call.js'

const onModelCall = hookCreate((parent, model) =>
  observeModelCall(parent, { model }, readAnthropicReply),
)

export const anthropic = {
  name: '@anthropic-ai/sdk',
  versions: { from: '0.52.0', below: '2' },
  methods: ({ Anthropic, BaseAnthropic = Anthropic }) => [
    // The clients for Bedrock and Vertex extend the base.
    [BaseAnthropic.prototype, 'makeRequest', onRequest],
    [Anthropic.Messages.prototype, 'create', onModelCall],
    [Anthropic.Beta.Messages.prototype, 'create', onModelCall],
    ...ifPresent(Anthropic.Completions?.prototype, 'create', onModelCall),
  ],
} as const satisfies Library
