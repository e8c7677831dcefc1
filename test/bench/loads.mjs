// What can grow in a model call. Each load gives a request in chat's shape, and the reply of a model that saw these tokens.
const PROSE = 'The parcel left our warehouse on Tuesday, and should be with you by Friday morning. '
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at))
const address = (at) => `buyer${at}@shop${at % 7}.example.com`
const user = (content) => ({ role: 'user', content })
const toCall = (id, name, input) => ({
  id,
  type: 'function',
  function: { name, arguments: JSON.stringify(input) },
})
const step = (at) => [
  {
    role: 'assistant',
    content: null,
    tool_calls: [toCall(`c${at}`, 'search', { order: `A-${at}` })],
  },
  {
    role: 'tool',
    tool_call_id: `c${at}`,
    content: JSON.stringify({ order: `A-${at}`, email: address(at), note: PROSE }),
  },
]
const loop = (count) => [user('Go through the orders.'), ...times(count, step).flat()]
const withResult = (content) => [...loop(1).slice(0, 2), { ...step(0)[1], content }]
const naming = (count) => user(`Write to ${times(count, address).join(', ')}.`)
const mails = (tokens) =>
  tokens.map((to, at) => toCall(`m${at}`, 'send_email', { to, order: `A-${at}`, body: PROSE }))

export const LOADS = {
  'tool results': [300, (size) => ({ messages: loop(size) })],
  'tool results, and a tenth as many calls': [
    300,
    (size) => ({
      messages: loop(size),
      reply: (tokens) => ({ calls: mails(tokens.slice(-size / 10)) }),
    }),
  ],
  'calls with values': [
    60,
    (size) => ({
      messages: [naming(size), ...step(0)],
      reply: (tokens) => ({ calls: mails(tokens) }),
    }),
  ],
  'calls of one earlier reply': [
    300,
    (size) => {
      const calls = times(size, (at) => toCall(`c${at}`, 'search', { email: address(at) }))
      const results = calls.map(({ id }) => ({ role: 'tool', tool_call_id: id, content: 'None.' }))
      return { messages: [user('Hi.'), { ...step(0)[0], tool_calls: calls }, ...results] }
    },
  ],
  'slots of a template': [
    300,
    (size) => ({
      messages: [naming(1), ...times(size, (at) => user(`Dear [NAME_${at}], ${PROSE}`))],
      reply: () => {
        const content = times(size, (at) => `[NAME_${at}]`).join(' ')
        return { calls: [toCall('w', 'write_file', { path: 'a.txt', content })] }
      },
    }),
  ],
  'turns of a chat': [
    200,
    (size) => ({
      messages: [
        ...times(size, (at) => [
          user(`${PROSE}${address(at)}`),
          { role: 'assistant', content: PROSE },
        ]).flat(),
        user('Thanks.'),
      ],
    }),
  ],
  'messages that differ only in a value': [
    300,
    (size) => ({ messages: times(size, (at) => user(`Add ${address(at)}.`)) }),
  ],
  'tokens that a result quotes': [
    500,
    (size) => ({
      messages: withResult(
        times(size, (at) => `[EMAIL_${100_001 + at}] ${address(at)}`).join('\n'),
      ),
    }),
  ],
  'calls for the rows of one result': [
    30,
    (size) => ({
      messages: withResult(
        JSON.stringify(times(5 * size, (at) => ({ order: `A-${at}`, note: PROSE }))),
      ),
      reply: () => ({
        calls: times(size, (at) => toCall(`m${at}`, 'refund', { order: `A-${5 * at}` })),
      }),
    }),
  ],
  'paths of a call': [
    200,
    (size) => ({
      messages: loop(1),
      reply: () => ({
        calls: [toCall('r', 'read_files', { paths: times(size, (at) => `src/${at}.ts`) })],
      }),
    }),
  ],
  'sentences of a message': [
    1000,
    (size) => ({ messages: [user(times(size, (at) => `${PROSE}${address(at)}`).join(' '))] }),
  ],
  'parts of a message': [
    200,
    (size) => ({
      messages: [user(times(size, (at) => ({ type: 'text', text: `${PROSE}${address(at)}` })))],
    }),
  ],
  'rows of a JSON result': [
    500,
    (size) => ({
      messages: withResult(JSON.stringify(times(size, (at) => ({ email: address(at), paid: at })))),
    }),
  ],
  'tool definitions': [
    100,
    (size) => ({
      messages: [user('Hi.')],
      tools: times(size, (at) => ({
        type: 'function',
        function: { name: `tool${at}`, description: PROSE, parameters: { type: 'object' } },
      })),
      reply: () => ({
        calls: times(size / 10, (at) => toCall(`m${at}`, `tool${at}`, { order: 'A-1' })),
      }),
    }),
  ],
  'sentences of a reply': [
    100,
    (size) => ({
      messages: [naming(size)],
      reply: (tokens) => ({
        blocks: [tokens.map((token, at) => `${PROSE}${token} or ${address(-at)} `).join('')],
      }),
    }),
  ],
  'cited and masked blocks': [
    60,
    (size) => ({
      messages: [user('Hi.')],
      reply: () => ({ cites: true, blocks: times(size, (at) => `Ask ${address(at)}. ${PROSE}`) }),
    }),
  ],
  'citations of one masked text': [
    60,
    (size) => ({
      messages: [user('Hi.')],
      reply: () => ({
        cites: true,
        blocks: [times(size, (at) => `Ask ${address(at)}. ${PROSE}`).join('')],
      }),
    }),
  ],
  'sentences of a call': [
    200,
    (size) => ({
      messages: [naming(size), ...step(0)],
      reply: (tokens) => ({
        calls: [toCall('w', 'write_file', { path: 'a.txt', content: tokens.join(PROSE) })],
      }),
    }),
  ],
}
