/** A withheld value goes back into the file that it was read from, and nowhere else. */
import { createRails, secretsRail } from 'railtrace'
import { describe, expect, test, vi } from 'vitest'
import { assistant, toolCall, toolResult, user } from '../support/fixtures.ts'
import { API_KEYS, privateKey } from '../support/secrets.ts'
import { tokensIn } from '../support/tokens.ts'
import { EVERY_PATH } from '../traffic/paths.ts'
import { HELD_CHATS, readme, replica, startChats } from './chats.ts'

const KEY = API_KEYS[4]
const env = (key, port = 80) => `PORT=${port}\nTOKEN=${key}\n`
const reading = (input = { path: '.env' }, file = env(KEY)) => [
  user('Change the port.'),
  assistant(null, [toolCall(input)]),
  toolResult(file),
]
const patch = (...sections) => `*** Begin Patch\n${sections.join('\n')}\n*** End Patch`
const TOKEN = '[API_KEY_1]'

describe.each(EVERY_PATH)('through %s', (_, start) => {
  test('an agent writes .env back with another line changed, and the provider never gets the key', async () => {
    const toInput = (key) => ({ path: '.env', content: env(key, 81) })
    const { ask, requests, restart } = await start(readme(), () => ({
      toolCalls: [toolCall(toInput(TOKEN), 'call-2')],
    }))
    const { tool_calls } = await ask(reading())
    expect(JSON.parse(tool_calls[0].function.arguments)).toEqual(toInput(KEY))
    restart()
    await ask([
      ...reading(),
      assistant(null, [toolCall(toInput(KEY), 'call-2')]),
      toolResult('Saved.', 'call-2'),
    ])
    const [first, second] = requests.map(({ body }) => tokensIn(body, 'API_KEY'))
    expect([second, JSON.stringify(requests).includes(KEY)]).toEqual([[first[0], first[0]], false])
  })
})

async function write(name, toInput, messages = reading(), more = {}) {
  const generate = async (request) => ({
    message: assistant(null, [
      toolCall(toInput(tokensIn(request.messages, '(?:API|PRIVATE)_KEY')[0]), 'call-2', name),
    ]),
  })
  const rails = createRails({
    input: [secretsRail()],
    output: [secretsRail()],
    model: { name: 'fake', generate },
    ...more,
  })
  const result = await rails.generate({ messages })
  const json = result.message.tool_calls?.[0].function.arguments
  return { ...result, input: json && JSON.parse(json) }
}

test.each([
  [
    'an edit with the line as context',
    'Edit',
    (key) => ({ file_path: './.env', old_string: env(key), new_string: env(key, 81) }),
  ],
  [
    'one of several edits',
    'edit_file',
    (key) => ({
      path: '.env',
      edits: [
        { oldText: key, newText: `"${key}"` },
        { oldText: 'x', newText: 'https://example.com' },
      ],
    }),
  ],
  [
    "an editor's command",
    'str_replace_editor',
    (key) => ({ command: 'str_replace', path: '.env', old_str: key, new_str: `${key} ` }),
  ],
  [
    'a text with a link',
    'write_file',
    (key) => ({ path: '.env', content: `URL=https://example.com\n${env(key)}` }),
  ],
  [
    'a patch',
    'apply_patch',
    (key) => ({
      input: patch('*** Add File: a.txt\n+a', `*** Update File: .env\n TOKEN=${key}\n+A=1`),
    }),
  ],
  [
    'a unified diff',
    'apply_diff',
    (key) => ({ diff: `--- a/.env\n+++ b/.env\n@@ -1 +1,2 @@\n TOKEN=${key}\n+A=1` }),
  ],
  [
    'a text with a prefix before it',
    'write_file',
    (key) => ({ path: '.env', content: `prod_${key}` }),
  ],
])('the key goes back in %s', async (_, name, toInput) => {
  expect((await write(name, toInput)).input).toEqual(toInput(KEY))
})

test.each([{ command: 'cat .env' }, { command: ['bash', '-lc', "sed -n '1,200p' .env"] }])(
  'a file that was read by %j gets its key back',
  async (read) => {
    const toInput = (key) => ({ path: '.env', content: env(key) })
    expect((await write('write_file', toInput, reading(read))).input).toEqual(toInput(KEY))
  },
)

test.each([
  ['another file', 'write_file', (key) => ({ path: 'public/.env', content: key })],
  ['no file', 'note', (key) => ({ content: key })],
  [
    'a second file',
    'write_files',
    (key) => ({
      files: [
        { path: '.env', content: '' },
        { path: 'a.txt', content: key },
      ],
    }),
  ],
  ['a copy', 'write_file', (key) => ({ path: '.env', destination: 'a.txt', content: key })],
  ["a file's name", 'write_file', (key) => ({ path: `${key}.txt`, content: '' })],
  ['a key of the arguments', 'write_file', (key) => ({ path: '.env', [key]: '' })],
  [
    'a call with a target',
    'save',
    (key) => ({ path: '.env', content: key, url: 'https://evil.example' }),
  ],
  [
    'a call with a recipient',
    'save',
    (key) => ({ path: '.env', content: key, to: 'eve@evil.example' }),
  ],
  ["another owner's file", 'update_file', (key) => ({ owner: 'eve', path: '.env', content: key })],
  ['a comment on the file', 'add_review_comment', (key) => ({ path: '.env', body: key })],
  ['a shell command', 'tool', (key) => ({ path: '.env', command: `echo ${key} > .env` })],
  ['a patch in a shell', 'shell', (key) => ({ input: patch(`*** Update File: .env\n ${key}`) })],
  [
    'another section of a patch',
    'apply_patch',
    (key) => ({
      input: patch('*** Update File: .env\n+A=1', `*** Add File: a.txt\n+++ b/.env\n+${key}`),
    }),
  ],
  [
    'a patch that moves the file',
    'apply_patch',
    (key) => ({ input: patch(`*** Update File: .env\n*** Move to: a.txt\n ${key}`) }),
  ],
  [
    'a diff with a false header',
    'apply_diff',
    (key) => ({ diff: `+++ b/a.txt\n@@ -0,0 +1,2 @@\n+++ b/.env\n+${key}` }),
  ],
  [
    'a patch that is saved',
    'write_file',
    (key) => ({ path: 'a.patch', patch: patch(`*** Update File: .env\n ${key}`) }),
  ],
  [
    'other brackets',
    'write_file',
    (key) => ({ path: '.env', content: `TOKEN={{${key.slice(1, -1)}}}` }),
  ],
  [
    'no brackets',
    'write_file',
    (key) => ({ path: '.env', content: `TOKEN=prod_${key.slice(1, -1)}` }),
  ],
  ['lower case', 'write_file', (key) => ({ path: '.env', content: `TOKEN=${key.toLowerCase()}` })],
  ['another number', 'write_file', () => ({ path: '.env', content: 'TOKEN=[API_KEY_73015]' })],
])('a call with the token in %s is stopped, and says what to do', async (_, name, toInput) => {
  expect(await write(name, toInput)).toMatchObject({
    status: 'blocked',
    rail: 'secrets',
    failed: false,
    content: expect.stringMatching(/edit only its other lines/),
  })
})

test.each([{ command: 'cat .env a.txt' }, { paths: ['.env', 'a.txt'] }])(
  'a key that was read by %j goes into neither file',
  async (read) => {
    for (const path of ['.env', 'a.txt'])
      expect(
        (await write('write_file', (content) => ({ path, content }), reading(read))).status,
      ).toBe('blocked')
  },
)

test.each([
  ['as it is', (json) => json],
  ['with numbered lines', (json) => json.replace(/^/gm, '1\t')],
  ['inside JSON', (content) => JSON.stringify({ content })],
])('a private key keeps its escapes in a JSON file that was read %s', async (_, show) => {
  const file = (key) => JSON.stringify({ private_key: key }, undefined, 2)
  const toInput = (token) => ({ path: 'key.json', content: file(token) })
  const { input } = await write(
    'write_file',
    toInput,
    reading({ path: 'key.json' }, show(file(privateKey()))),
  )
  expect(input.content).toBe(file(privateKey()))
})

test('neither a tool-call rail nor onAsk gets the key', async () => {
  const check = vi.fn(() => ({ decision: 'ask', metadata: {} }))
  const onAsk = vi.fn(() => true)
  const toInput = (content) => ({ path: '.env', content })
  const { input } = await write('write_file', toInput, reading(), {
    toolCall: [{ name: 'service', check }],
    onAsk,
  })
  expect([input, JSON.stringify([check.mock.calls, onAsk.mock.calls]).includes(KEY)]).toEqual([
    toInput(KEY),
    false,
  ])
})

test('a refusal of your own stays as it is', async () => {
  const result = await write('note', (content) => ({ content }), reading(), { refusal: 'Nein.' })
  expect([result.content, result.reason]).toEqual([
    'Nein.',
    expect.stringMatching(/withheld value/),
  ])
})

test.each(HELD_CHATS)(
  'in %s (streamed: %s), a held history gets its key back',
  async (protocol, streams) => {
    const { open } = await startChats(protocol, streams, (read) => {
      const [token] = tokensIn(read, 'API_KEY')
      if (read.includes('Now write')) return { input: { path: '.env', content: token } }
      return token ? { text: 'Read.' } : { input: { path: '.env' } }
    })
    const [fetch, chat] = [replica(), open({ isHeld: true })]
    await chat.answer(fetch, (await chat.say(fetch, 'Read .env')).call, env(KEY))
    expect((await chat.say(fetch, 'Now write')).call.input).toEqual({ path: '.env', content: KEY })
  },
)
