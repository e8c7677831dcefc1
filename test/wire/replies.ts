/** One reply in each protocol, whole and as a stream. It says `text`, and may ask for the tool `search` with `input`. */
import { rawReply, USAGE } from '../support/provider.ts'
import { asRead } from '../support/tokens.ts'

const cut = (text) => text.match(/.{1,5}/gsu) ?? []

export function chatReply({ text = '', input }) {
  const call = { id: 'call_1', type: 'function' }
  const json = JSON.stringify(input)
  const tool_calls = input && [{ ...call, function: { name: 'search', arguments: json } }]
  const deltas = [
    ...cut(text).map((content) => ({ content })),
    ...cut(json ?? '').map((piece, at) => ({
      tool_calls: [
        {
          index: 0,
          ...(at === 0 && call),
          function: { ...(at === 0 && { name: 'search' }), arguments: piece },
        },
      ],
    })),
  ]
  const reply = rawReply({ content: text || null, tool_calls }, deltas, {
    finish_reason: input ? 'tool_calls' : 'stop',
  })
  reply.body.usage = reply.events.at(-1).usage = USAGE
  return { ...reply, events: [...reply.events, 'data: [DONE]\n\n'] }
}

export function responsesReply({ text, input, before = [], part }) {
  const content = [{ type: 'output_text', text, annotations: [], logprobs: [], ...part }]
  const output = [
    ...before,
    text && { type: 'message', id: 'msg_1', status: 'completed', role: 'assistant', content },
    input && {
      type: 'function_call',
      id: 'fc_1',
      call_id: 'call_1',
      status: 'completed',
      name: 'search',
      arguments: JSON.stringify(input),
    },
  ].filter(Boolean)
  const usage = { input_tokens: 7, output_tokens: 3, total_tokens: 10 }
  const body = {
    id: 'resp_1',
    object: 'response',
    created_at: 1,
    model: 'fake',
    status: 'completed',
    output,
    usage,
  }
  const events = [
    {
      type: 'response.created',
      response: { ...body, status: 'in_progress', output: [], usage: null },
    },
    ...output.flatMap(itemEvents),
    { type: 'response.completed', response: body },
  ]
  return { body, events: events.map((event, sequence_number) => ({ ...event, sequence_number })) }
}

function itemEvents(item, output_index) {
  const at = { item_id: item.id, output_index }
  const streamed = (name, key, text, more) => [
    ...cut(text).map((delta) => ({ type: `response.${name}.delta`, ...at, ...more, delta })),
    { type: `response.${name}.done`, ...at, ...more, [key]: text },
  ]
  const withPart = (name, part, index, inner) => [
    {
      type: `response.${name}.added`,
      ...at,
      ...index,
      part: { ...part, text: '', annotations: [], logprobs: [] },
    },
    ...inner,
    { type: `response.${name}.done`, ...at, ...index, part },
  ]
  const kinds = {
    message({ content: [part] }) {
      const index = { content_index: 0 }
      const texts = streamed('output_text', 'text', part.text, {
        ...index,
        logprobs: part.logprobs,
      })
      const cites = part.annotations.map((annotation, annotation_index) => ({
        type: 'response.output_text.annotation.added',
        ...at,
        ...index,
        annotation_index,
        annotation,
      }))
      return [
        { content: [] },
        withPart('content_part', part, index, texts.toSpliced(-1, 0, ...cites)),
      ]
    },
    reasoning({ summary: [part] }) {
      const index = { summary_index: 0 }
      return [
        { summary: [] },
        withPart(
          'reasoning_summary_part',
          part,
          index,
          streamed('reasoning_summary_text', 'text', part.text, index),
        ),
      ]
    },
    function_call: () => [
      { arguments: '' },
      streamed('function_call_arguments', 'arguments', item.arguments),
    ],
    custom_tool_call: () => [
      { input: '' },
      streamed('custom_tool_call_input', 'input', item.input),
    ],
  }
  const [empty, inner] = kinds[item.type]?.(item) ?? [{}, []]
  return [
    { type: 'response.output_item.added', output_index, item: { ...item, ...empty } },
    ...inner,
    { type: 'response.output_item.done', output_index, item },
  ]
}

export function messagesReply({ text, input, before = [], part }) {
  const content = [
    ...before,
    text && { type: 'text', text, ...part },
    input && { type: 'tool_use', id: 'call_1', name: 'search', input },
  ].filter(Boolean)
  const end = { stop_reason: input ? 'tool_use' : 'end_turn', stop_sequence: null }
  const usage = { input_tokens: 7, output_tokens: 3 }
  const body = {
    id: 'msg_1',
    type: 'message',
    role: 'assistant',
    model: 'fake',
    content,
    ...end,
    usage,
  }
  const events = [
    { type: 'message_start', message: { ...body, content: [], stop_reason: null } },
    ...content.flatMap(blockEvents),
    { type: 'message_delta', delta: end, usage: { output_tokens: 3 } },
    { type: 'message_stop' },
  ]
  return { body, events }
}

function blockEvents(block, index) {
  const { text, thinking, input, signature, citations = [] } = block
  const [empty, deltas] = (text && [
    { text: '', citations: block.citations && [] },
    [
      ...citations.map((citation) => ({ type: 'citations_delta', citation })),
      ...cut(text).map((text) => ({ type: 'text_delta', text })),
    ],
  ]) ??
    (thinking && [
      { thinking: '', signature: '' },
      [
        ...cut(thinking).map((thinking) => ({ type: 'thinking_delta', thinking })),
        { type: 'signature_delta', signature },
      ],
    ]) ??
    (input && [
      { input: {} },
      cut(JSON.stringify(input)).map((partial_json) => ({
        type: 'input_json_delta',
        partial_json,
      })),
    ]) ?? [{}, []]
  return [
    { type: 'content_block_start', index, content_block: { ...block, ...empty } },
    ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
    { type: 'content_block_stop', index },
  ]
}

export function geminiReply({ text, input, before = [], candidate }) {
  const usageMetadata = { promptTokenCount: 7, candidatesTokenCount: 3, totalTokenCount: 10 }
  const toChunk = (parts, more) => ({
    candidates: [{ content: { role: 'model', parts }, index: 0, ...more }],
    usageMetadata,
    modelVersion: 'fake',
    responseId: 'reply',
  })
  const calls = input ? [{ functionCall: { id: 'call_1', name: 'search', args: input } }] : []
  const end = { finishReason: 'STOP', ...candidate }
  const pieces = [...before, ...cut(text ?? '').map((text) => ({ text })), ...calls]
  return {
    body: toChunk([...before, ...(text ? [{ text }] : []), ...calls], end),
    events: [...pieces.slice(0, -1).map((part) => toChunk([part])), toChunk(pieces.slice(-1), end)],
  }
}

let count = 0

/** A script for `startRaw` that answers in the protocol of the path with `say(body)`. Each reply has IDs of its own. */
export const inAnyProtocol =
  (say) =>
  (body, { url }) => {
    const makers = {
      messages: messagesReply,
      responses: responsesReply,
      enerateContent: geminiReply,
    }
    const make = makers[/messages|responses|enerateContent/.exec(url)] ?? chatReply
    const json = JSON.stringify(make(asRead(body, say(body))))
    return JSON.parse(json.replace(/"(reply|(?:msg|resp)_1)"/g, `"$1_${++count}"`))
  }
