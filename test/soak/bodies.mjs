// What the server's soak sends and answers, in each protocol. Every body has an address to be masked.
const ADDRESS = 'it’s pat@example.com '
const MIB = 2 ** 20

const fill = (text, bytes) =>
  text.repeat(bytes / Buffer.byteLength(JSON.stringify(text).slice(1, -1)))
const user = (content) => ({ role: 'user', content })

const chat = {
  path: '/v1/chat/completions',
  list: 'messages',
  part: 'text',
  afterTool: (json, content) => [
    {
      role: 'assistant',
      tool_calls: [{ id: 'c1', type: 'function', function: { name: 'find', arguments: json } }],
    },
    { role: 'tool', tool_call_id: 'c1', content },
  ],
}

export const ROUTES = {
  'chat to a model': { ...chat, config: 'model' },
  chat,
  responses: {
    path: '/v1/responses',
    list: 'input',
    part: 'input_text',
    afterTool: (json, output) => [
      { type: 'function_call', call_id: 'c1', name: 'find', arguments: json },
      { type: 'function_call_output', call_id: 'c1', output },
    ],
  },
  messages: {
    path: '/v1/messages',
    list: 'messages',
    part: 'text',
    afterTool: (json, content) => [
      {
        role: 'assistant',
        content: [{ type: 'tool_use', id: 'c1', name: 'find', input: { json } }],
      },
      user([{ type: 'tool_result', tool_use_id: 'c1', content }]),
    ],
  },
}

export function toBody({ list, config = 'upstream' }, items, more) {
  return Buffer.from(JSON.stringify({ model: config, [list]: items, ...more }))
}

export const saying = (route, bytes, stream) =>
  toBody(route, [user(ADDRESS + fill('word ', bytes))], { stream })

const inParts = ({ part }, count, text) => Array(count).fill({ type: part, text })
const brackets = (text) => `[${fill('[{}],', 19 * MIB)}"${text}"]`

/** Each is just within a limit: 20 MiB, 250,000 values, 64 levels or 10,000 messages. */
export const WORST = {
  text: (route) => saying(route, 19 * MIB, true),
  findings: (route) => toBody(route, [user(fill(ADDRESS, 19 * MIB))]),
  lines: (route) => toBody(route, [user(inParts(route, 2, ADDRESS + fill('\n', 9.5 * MIB)))]),
  messages: (route) => toBody(route, Array(10_000).fill(user(ADDRESS + fill('word ', 1900)))),
  parts: (route) => toBody(route, [user(inParts(route, 80_000, fill(ADDRESS, 210)))]),
  nesting: (route) =>
    toBody(route, [user(ADDRESS + fill('word ', 18 * MIB))], {
      metadata: Array(4000).fill(JSON.parse('['.repeat(60) + ']'.repeat(60))),
    }),
  numbers: (route) =>
    toBody(route, [user(ADDRESS + fill('word ', 15 * MIB))], {
      seeds: Array(240_000).fill(2 ** 60),
    }),
  'JSON in a tool call': (route) =>
    toBody(route, [user(ADDRESS), ...route.afterTool(brackets('all'), 'none')]),
  'JSON in a tool result': (route) =>
    toBody(route, [user(ADDRESS), ...route.afterTool('{}', brackets(ADDRESS))]),
}

const TEXTS = ['Ask sam@example.com ', ...Array(20).fill('word '.repeat(40))]
const content = (type) => [{ type, text: TEXTS[0] }]

/** For each path: a whole reply, and the events of a streamed one. */
const REPLIES = {
  '/v1/chat/completions': [
    { choices: [{ message: { content: TEXTS[0] } }] },
    ...TEXTS.map((content) => ({ choices: [{ index: 0, delta: { content } }] })),
    { choices: [{ index: 0, delta: {}, finish_reason: 'stop' }] },
  ],
  '/v1/responses': [
    { output: [{ type: 'message', content: content('output_text') }] },
    ...TEXTS.map((delta) => ({ type: 'response.output_text.delta', output_index: 0, delta })),
    { type: 'response.completed', response: { output: [] } },
  ],
  '/v1/messages': [
    { content: content('text') },
    ...TEXTS.map((text) => ({
      type: 'content_block_delta',
      index: 0,
      delta: { type: 'text_delta', text },
    })),
    { type: 'message_stop' },
  ],
}

export function toReply(path, stream) {
  const [whole, ...events] = REPLIES[path] ?? [{}]
  return stream
    ? events.map((data) => `data: ${JSON.stringify(data)}\n\n`).join('')
    : JSON.stringify(whole)
}
