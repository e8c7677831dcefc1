/** Anthropic's Messages. */

import { nameCompaction } from '../../../content/provider-words.js'
import { readAnthropicReply } from '../../../outcomes/anthropic.js'
import { isRecord, toList } from '../../../util/json.js'
import { namedEvent } from '../../events.js'
import type { Protocol } from '../../protocol.js'
import { describeByBody } from '../../requests.js'
import { readReplyMessage } from './blocks.js'
import { toRefusedMessage } from './refusal.js'
import { readMessagesRequest } from './request.js'
import { MessagesStream } from './stream.js'

const ERROR_TYPES: Record<number, string> = {
  401: 'authentication_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  503: 'overloaded_error',
}

export const messages: Protocol = {
  provider: 'anthropic',
  keyHeader: 'x-api-key',
  routes: [
    {
      method: /POST/,
      path: /(?<!\/threads\/[^/]+)\/messages$/,
      holds: 'generation',
      readRequest: readMessagesRequest,
    },
    {
      method: /POST/,
      path: /\/messages\/count_tokens$/,
      holds: 'prompt',
      readRequest: readMessagesRequest,
    },
  ],
  findHistory: ({ thread, diagnostics }) => ({
    previous: [thread?.previous_message_id, diagnostics?.previous_message_id],
  }),
  fetchesText:
    /\/(?:results|memor(?:ies|y_versions)|(?<!\/fine_tuning\/jobs\/[^/]+\/)events)(?:$|\/)/,
  isClient: (headers) => headers.has('anthropic-version'),
  describe: describeByBody,
  readReply: readReplyMessage,
  readStream: (request) => new MessagesStream(request),
  readHostedChecks: readAnthropicReply,
  refuse: toRefusedMessage,

  listHeld(data, request) {
    const message = data.message ?? data
    const blocks = [...toList(message.content), data.content_block, data.delta].filter(isRecord)
    return [request.thread && message.id, ...blocks.map(nameCompaction)]
  },

  describeReply(data) {
    const { id, model, stop_reason, usage } = data.message ?? data
    // The totals leave out a compaction's tokens, and those of a model that refused.
    const steps = usage?.iterations?.length ? toList(usage.iterations) : [usage]
    const sum = (...names: string[]) =>
      steps.reduce(
        (total, step) => names.reduce((own, name) => own + (step?.[name] ?? 0), total),
        0,
      )
    // The GenAI conventions count cached tokens as input. A stream's last event may lack the count.
    const input = typeof steps[0]?.input_tokens === 'number' && {
      inputTokens: sum('input_tokens', 'cache_read_input_tokens', 'cache_creation_input_tokens'),
    }
    return {
      id,
      model,
      finishReason: data.delta?.stop_reason ?? stop_reason,
      usage: usage && { ...input, outputTokens: sum('output_tokens') },
    }
  },

  toError({ status, code, message, details }) {
    const type = ERROR_TYPES[status] ?? (status < 500 ? 'invalid_request_error' : 'api_error')
    const body = { type: 'error', error: { type, message, code, ...details } }
    return { body, event: namedEvent(body) }
  },
}
