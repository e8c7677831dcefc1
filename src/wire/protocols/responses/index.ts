/** OpenAI's Responses. */

import { nameCompaction } from '../../../content/provider-words.js'
import { readOpenAIReply } from '../../../outcomes/openai-replies.js'
import { toList } from '../../../util/json.js'
import { namedEvent } from '../../events.js'
import type { Protocol } from '../../protocol.js'
import { describeByBody, readStored } from '../../requests.js'
import { toOpenAIError } from '../openai-error.js'
import { readResponse } from './items.js'
import { toRefusedResponse } from './refusal.js'
import { findConversation, isTaken, noteAnswer } from './refused-turns.js'
import { readResponsesRequest } from './request.js'
import { ResponsesStream } from './stream.js'

export const responses: Protocol = {
  provider: 'openai',
  keyHeader: 'authorization',
  routes: [
    {
      method: /POST/,
      path: /\/responses$/,
      holds: 'generation',
      readRequest: readResponsesRequest,
    },
    {
      method: /POST/,
      path: /\/responses\/compact$/,
      holds: 'generation',
      refusesWithError: true,
      readRequest: readResponsesRequest,
    },
    {
      method: /POST/,
      path: /\/responses\/input_tokens$/,
      holds: 'prompt',
      readRequest: readResponsesRequest,
    },
    { method: /GET/, path: /\/responses\/[^/]+$/, holds: 'reply', readRequest: readStored },
    {
      method: /POST/,
      path: /\/responses\/[^/]+\/cancel$/,
      holds: 'reply',
      readRequest: readStored,
    },
  ],
  fetchesText: /\/(?:(?:input_|output_)?items|notes|turns|traces|evaluations)(?:$|\/)/,
  resumesBy: 'starting_after',
  describe: describeByBody,
  readReply: readResponse,
  readStream: (request, url) => new ResponsesStream(request, url),
  readHostedChecks: readOpenAIReply,
  refuse: toRefusedResponse,

  listHeld(data, request) {
    const response = data.response ?? data
    // With `store: false` only a compaction outlives the reply, in the client's hands.
    const items = [data.item, ...toList(response.output)].filter(
      (item) => request.store !== false || item?.type === 'compaction',
    )
    return [
      request.store !== false && response.id,
      ...items.flatMap((item) => item && [item.id, nameCompaction(item)]),
    ]
  },
  findConversation: (data, request) => isTaken(data) && findConversation(request),
  noteAnswer,
  findHistory: (request) => ({
    previous: [request.previous_response_id],
    conversation: findConversation(request),
  }),

  describeReply(data) {
    const { id, model, status, incomplete_details, usage } = data.response ?? data
    return {
      id,
      model,
      finishReason: incomplete_details?.reason ?? (status === 'completed' ? 'stop' : undefined),
      usage: usage && {
        inputTokens: usage.input_tokens,
        outputTokens: usage.output_tokens,
        totalTokens: usage.total_tokens,
      },
    }
  },

  toError(problem) {
    const body = toOpenAIError(problem)
    // The documented event has the error's fields in itself. The provider sends, and clients read, `error`.
    return {
      body,
      event: namedEvent({ ...body.error, type: 'error', ...body, sequence_number: 0 }),
    }
  },
}
