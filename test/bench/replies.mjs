// A reply of text blocks and tool calls in each protocol, as `{ body, events }`.
const cut = (text) => text.match(/.{1,12}/gs) ?? []
const cite = (text, make) =>
  [...text.matchAll(/Ask \S+/g)].map(({ index, 0: quote }) =>
    make(index, index + quote.length, quote),
  )
const link = (start_index, end_index, title) => ({
  start_index,
  end_index,
  title,
  url: 'https://example.com/',
})

function chat({ blocks, calls, cites }) {
  const content = blocks.join('')
  const annotations = cites
    ? cite(content, (...at) => ({ type: 'url_citation', url_citation: link(...at) }))
    : []
  const finish_reason = calls.length > 0 ? 'tool_calls' : 'stop'
  const deltas = [
    ...cut(content).map((content) => ({ content })),
    ...annotations.map((each) => ({ annotations: [each] })),
    ...calls.flatMap(({ function: { name, arguments: json }, ...call }, index) =>
      [
        { ...call, function: { name } },
        ...cut(json).map((piece) => ({ function: { arguments: piece } })),
      ].map((piece) => ({ tool_calls: [{ index, ...piece }] })),
    ),
  ]
  return {
    body: {
      id: 'r',
      choices: [
        { message: { role: 'assistant', content, annotations, tool_calls: calls }, finish_reason },
      ],
    },
    events: [
      ...deltas.map((delta) => ({ id: 'r', choices: [{ index: 0, delta }] })),
      { id: 'r', choices: [{ index: 0, delta: {}, finish_reason }] },
    ],
  }
}

/** Chat, with a choice for each block. */
function choices({ blocks }) {
  const toChoice = (key) => (content, index) => ({
    index,
    [key]: { content },
    finish_reason: 'stop',
  })
  return {
    body: { choices: blocks.map(toChoice('message')) },
    events: blocks.map(toChoice('delta')).map((choice) => ({ choices: [choice] })),
  }
}

/** A chat stream with a block and its citation in each delta. */
function citedDeltas({ blocks }) {
  let end = 0
  const deltas = blocks.map((content) => ({
    content,
    annotations: [{ type: 'url_citation', url_citation: link(end, (end += content.length), 'A') }],
  }))
  const all = [...deltas.map((delta) => ({ delta })), { delta: {}, finish_reason: 'stop' }]
  return { events: all.map((choice) => ({ choices: [choice] })) }
}

function responses({ blocks, calls, cites }) {
  const output = [
    ...blocks.map((text, at) => {
      const annotations = cites
        ? cite(text, (...range) => ({ type: 'url_citation', ...link(...range) }))
        : []
      return {
        type: 'message',
        id: `msg_${at}`,
        role: 'assistant',
        content: [{ type: 'output_text', text, annotations }],
      }
    }),
    ...calls.map(({ id, function: call }) => ({
      type: 'function_call',
      id: `fc_${id}`,
      call_id: id,
      ...call,
    })),
  ]
  const body = { id: 'resp_1', object: 'response', status: 'completed', output }
  const events = output.flatMap((item, output_index) => {
    const [part] = item.content ?? []
    const [name, key, text] = part
      ? ['output_text', 'text', part.text]
      : ['function_call_arguments', 'arguments', item.arguments]
    return [
      {
        type: 'output_item.added',
        item: { ...item, ...(part ? { content: [] } : { arguments: '' }) },
      },
      ...cut(text).map((delta) => ({ type: `${name}.delta`, delta })),
      ...(part?.annotations ?? []).map((annotation) => ({
        type: 'output_text.annotation.added',
        annotation,
      })),
      { type: `${name}.done`, [key]: text },
      { type: 'output_item.done', item },
    ].map((event) => ({
      ...event,
      type: `response.${event.type}`,
      output_index,
      item_id: item.id,
      content_index: 0,
    }))
  })
  return {
    body,
    events: [
      { type: 'response.created', response: { ...body, output: [] } },
      ...events,
      { type: 'response.completed', response: body },
    ],
  }
}

function messages({ blocks, calls, cites }) {
  const content = [
    ...blocks.map((text) => ({
      type: 'text',
      text,
      citations: cites
        ? cite(text, (_, __, cited_text) => ({ type: 'char_location', cited_text }))
        : [],
    })),
    ...calls.map(({ id, function: { name, arguments: json } }) => ({
      type: 'tool_use',
      id,
      name,
      input: JSON.parse(json),
    })),
  ]
  const body = { id: 'msg_1', type: 'message', role: 'assistant', content, stop_reason: 'end_turn' }
  const events = content.flatMap(({ text, citations = [], input, ...block }, index) => [
    {
      type: 'content_block_start',
      index,
      content_block: { ...block, ...(input ? { input: {} } : { text: '' }) },
    },
    ...[
      ...citations.map((citation) => ({ type: 'citations_delta', citation })),
      ...cut(text ?? JSON.stringify(input)).map((piece) =>
        input
          ? { type: 'input_json_delta', partial_json: piece }
          : { type: 'text_delta', text: piece },
      ),
    ].map((delta) => ({ type: 'content_block_delta', index, delta })),
    { type: 'content_block_stop', index },
  ])
  const end = [
    { type: 'message_delta', delta: { stop_reason: 'end_turn' } },
    { type: 'message_stop' },
  ]
  return {
    body,
    events: [
      { type: 'message_start', message: { ...body, content: [], stop_reason: null } },
      ...events,
      ...end,
    ],
  }
}

function gemini({ blocks, calls, cites }) {
  const groundingSupports = cite(blocks.join(''), (startIndex, endIndex, text) => ({
    segment: { startIndex, endIndex, text },
  }))
  const end = { finishReason: 'STOP', ...(cites && { groundingMetadata: { groundingSupports } }) }
  const toChunk = (parts, more) => ({
    candidates: [{ content: { role: 'model', parts }, index: 0, ...more }],
  })
  const asked = calls.map(({ id, function: { name, arguments: json } }) => ({
    functionCall: { id, name, args: JSON.parse(json) },
  }))
  const toParts = (texts) => [...texts.map((text) => ({ text })), ...asked]
  return {
    body: toChunk(toParts(blocks), end),
    events: [...toParts(blocks.flatMap(cut)).map((part) => toChunk([part])), toChunk([], end)],
  }
}

function aiSdk({ blocks, calls }) {
  const asked = calls.map(({ id, function: { name, arguments: input } }) => ({
    type: 'tool-call',
    toolCallId: id,
    toolName: name,
    input,
  }))
  const end = {
    finishReason: { unified: 'stop' },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  }
  const texts = blocks.flatMap((text, at) =>
    [
      { type: 'text-start' },
      ...cut(text).map((delta) => ({ type: 'text-delta', delta })),
      { type: 'text-end' },
    ].map((part) => ({ ...part, id: `t${at}` })),
  )
  return {
    body: { ...end, content: [...blocks.map((text) => ({ type: 'text', text })), ...asked] },
    events: [...texts, ...asked, { type: 'finish', ...end }],
  }
}

function engine({ blocks, calls }) {
  return {
    body: { message: { role: 'assistant', content: blocks.join(''), tool_calls: calls } },
    events: [
      ...blocks.flatMap(cut),
      ...calls.map((call, index) => ({ toolCalls: [{ ...call, index }] })),
    ],
  }
}

export const REPLIES = { chat, choices, citedDeltas, responses, messages, gemini, aiSdk, engine }
