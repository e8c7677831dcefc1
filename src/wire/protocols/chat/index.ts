/** OpenAI's chat completions, and the many servers that copy them. */
import { readOpenAIReply } from '../../../outcomes/openai-replies.js'
import { isRecord, toList } from '../../../util/json.js'
import type { Protocol } from '../../protocol.js'
import { describeByBody, readStored } from '../../requests.js'
import { toOpenAIError } from '../openai-error.js'
import { describeReply } from './describe.js'
import { readEnvelope, readWholeChoice } from './message.js'
import { readChatRequest, readEmbeddings } from './request.js'
import { ChatStream, toHead, toRefusalKey } from './stream.js'

export const chat: Protocol = {
  provider: 'openai',
  keyHeader: 'authorization',
  routes: [
    {
      method: /POST/,
      path: /\/chat\/completions$/,
      holds: 'generation',
      readRequest: readChatRequest,
    },
    { method: /POST/, path: /\/embeddings$/, holds: 'prompt', readRequest: readEmbeddings },
    {
      method: /GET|POST/,
      path: /\/chat\/completions\/[^/]+$/,
      holds: 'reply',
      readRequest: readStored,
    },
  ],
  fetchesText: /\/(?:chat\/completions|threads|(?<!\/videos\/[^/]+\/)content)(?:$|\/)/,
  describe: describeByBody,
  findUnchecked: ({ audio, modalities }) =>
    audio || toList(modalities).includes('audio') ? 'audio output' : undefined,
  readReply: (body) => [
    ...toList(body.choices).filter(isRecord).flatMap(readWholeChoice),
    ...readEnvelope(body),
  ],
  readStream: (request) => new ChatStream(request),
  describeReply,
  listHeld: ({ id }, { store }) => (store ? [id] : []),
  readHostedChecks: readOpenAIReply,

  refuse({ text, id, guardrails }, request, reply) {
    const message = {
      role: 'assistant',
      content: null,
      refusal: null,
      [toRefusalKey(request)]: text,
    }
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
