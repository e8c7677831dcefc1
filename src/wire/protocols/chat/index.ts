/** OpenAI's chat completions, and the many servers that copy them. */
import { isBlank } from '../../../content/prose.js'
import { readOpenAIReply } from '../../../outcomes/openai-replies.js'
import { isRecord, type Json, toList } from '../../../util/json.js'
import { callAt, onLeaving } from '../../pieces.js'
import type { Piece, Protocol } from '../../protocol.js'
import { Rewrite } from '../../rewrites.js'
import { toOpenAIError } from '../openai-error.js'
import { findArguments, followRewrite, readChoice, readEnvelope } from './message.js'
import { readFacts } from './model.js'
import { readRequest } from './request.js'
import { ChatStream, toHead } from './stream.js'

export const chat: Protocol = {
  provider: 'openai',
  readRequest,
  readReply: (body) => [
    ...toList(body.choices).filter(isRecord).flatMap(readWholeChoice),
    ...readEnvelope(body),
  ],
  readStream: (request) => new ChatStream(request),
  readFacts,
  readHostedChecks: readOpenAIReply,

  refuse({ text, id, guardrails }, request, reply) {
    const message = { role: 'assistant', content: text, refusal: null }
    return {
      ...toHead(id, request),
      ...(reply && { id: reply.id, created: reply.created, model: reply.model }),
      object: 'chat.completion',
      choices: [{ index: 0, message, logprobs: null, finish_reason: 'content_filter' }],
      usage: reply?.usage,
      guardrails,
    }
  },

  toError(problem) {
    const body = toOpenAIError(problem)
    return { body, event: { data: body } }
  },
}

function readWholeChoice(choice: Json, index: number): Piece[] {
  const content = new Rewrite()
  const { tool_calls, function_call } = choice.message ?? {}
  const calls = [
    ...toList(tool_calls),
    ...(isBlank(function_call) ? [] : [{ function: function_call }]),
  ]
  return [
    ...readChoice(choice, index, content, false),
    ...calls.filter(isRecord).map((call) => {
      const { holder, where } = findArguments(call)
      return callAt(holder, where, call.id, holder.name)
    }),
    onLeaving((modified) => modified && followRewrite(choice, content)),
  ]
}
