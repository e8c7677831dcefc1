import type { Context } from '@opentelemetry/api'
import { readModeration, readOpenAIError, readOpenAIReply } from '../outcomes/openai-replies.js'
import { findSummary } from '../telemetry/summary.js'
import { hookCreate, onRequest } from './lazy-client.js'
import { ifPresent, type Library } from './patch.js'
import { observeCheckCall, observeModelCall } from './provider-call.js'

const onModelCall = hookCreate((parent, model) =>
  observeModelCall(parent, { model }, readOpenAIReply, readOpenAIError),
)
/** Fetching a stored response generates nothing, so it is a round trip only if it has a verdict. */
const onRetrieve = hookCreate((parent) =>
  observeModelCall(parent, { counts: false }, readOpenAIReply, readOpenAIError),
)

export const openai = {
  name: 'openai',
  versions: { from: '4.87.0', below: '8' },
  methods: ({ OpenAI }) => [
    [OpenAI.prototype, 'makeRequest', onRequest],
    [OpenAI.Chat.Completions.prototype, 'create', onModelCall],
    [OpenAI.Responses.prototype, 'create', onModelCall],
    [OpenAI.Responses.prototype, 'retrieve', onRetrieve],
    [OpenAI.Completions.prototype, 'create', onModelCall],
    ...ifPresent(OpenAI.Beta.Responses?.prototype, 'create', onModelCall),
    ...ifPresent(OpenAI.Beta.Responses?.prototype, 'retrieve', onRetrieve),
    [OpenAI.Moderations.prototype, 'create', hookCreate(observeModeration)],
  ],
} as const satisfies Library

function observeModeration(parent: Context) {
  const type = findSummary(parent)?.modelAnswered ? 'output' : 'input'
  return observeCheckCall(parent, (answer) => ({
    name: 'moderation',
    type,
    source: 'openai',
    outcome: readModeration(answer),
  }))
}
