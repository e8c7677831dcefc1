/** One set of cases, on every path and in every protocol. */
import { httpRail, piiRail, secretsRail } from 'railtrace'
import { describe, expect, test, vi } from 'vitest'
import { ADDRESS, assistant, LONG, REFUSAL, toolCall, user, words } from '../support/fixtures.ts'
import { listen, sendJson } from '../support/listen.ts'
import { startSdk } from '../support/sdk.ts'
import { API_KEYS, jwt } from '../support/secrets.ts'
import { chatReply, geminiReply, messagesReply, responsesReply } from '../wire/replies.ts'
import { EVERY_PATH, pathsWith } from './paths.ts'

const KEY = API_KEYS[4]
const REPLIES = {
  chat: chatReply,
  responses: responsesReply,
  messages: messagesReply,
  gemini: geminiReply,
}
const text = (text) => ({ type: 'text', text })
const inLoop = (content, input = { q: 'cats' }) => [
  user('Search.'),
  assistant(null, [toolCall(input)]),
  { role: 'tool', tool_call_id: 'call-1', content },
]
const masking = () => {
  const pii = piiRail({ mask: true, roles: ['user', 'system', 'assistant'] })
  return { input: [pii], toolResult: [pii] }
}
const DATA = {
  detail: ADDRESS,
  status: ADDRESS,
  user_id: ADDRESS,
  signature: ADDRESS,
  type: ADDRESS,
}

async function expectMasked(start, messages, count = 1) {
  const { ask, requests } = await start(masking())
  const before = structuredClone(messages)
  expect((await ask(messages)).content).toBe('Hello.')
  const sent = JSON.stringify(requests[0].body)
  expect([sent.includes(ADDRESS), sent.split('[EMAIL]').length - 1]).toEqual([false, count])
  expect(messages).toEqual(before)
}

describe.each(EVERY_PATH)('through %s', (_, start, { protocol }) => {
  test.each([
    ["the user's message", [user(ADDRESS)]],
    ['one of its parts', [user([text('To'), text(ADDRESS)])]],
    ['the system prompt', [{ role: 'system', content: ADDRESS }, user('hi')]],
    ['an earlier message', [user(ADDRESS), assistant('Noted.'), user('hi')]],
    ['an earlier reply', [user('Who?'), assistant(ADDRESS), user('hi')]],
    ['earlier arguments', inLoop('Found.', { to: [ADDRESS] })],
    ["a tool's result", inLoop(ADDRESS)],
    ["a part of a tool's result", inLoop([text('To'), text(ADDRESS)])],
  ])('an address in %s is masked', (_, messages) => expectMasked(start, messages))

  test('a mask leaves nothing of the text in the input of the next rail', async () => {
    const posted = []
    const url = await listen((_, body, response) => {
      posted.push(String(body))
      sendJson(response, { decision: 'allow' })
    })
    const body = (input) => ({
      ...input,
      keys: Reflect.ownKeys(input).map(String).sort(),
    })
    const { ask } = await start({
      input: [piiRail({ mask: true }), httpRail({ name: 's', url, body })],
    })
    await ask([user(ADDRESS)])
    expect([posted.length, posted[0].includes(ADDRESS)]).toEqual([1, false])
    expect(JSON.parse(posted[0]).keys.join(' ')).toBe(
      'context conversationId messages requestId roundTripId signal text toolCall type',
    )
  })

  describe.each([
    ['passes its outcome on', (check) => (input) => check(input)],
    [
      'waits, and copies both ways',
      (check) => async (input) => ({ ...(await check({ ...(await input) })) }),
    ],
  ])('a wrapper that %s', (_, wrap) => {
    const wrapped = (rail) => ({ ...rail, check: wrap(rail.check) })

    test('keeps the hold-back', async () => {
      const output = [wrapped(secretsRail({ mask: true }))]
      const { ask } = await start({ output }, () => `${LONG}${jwt(300)} ${LONG}`)
      expect((await ask([user('hi')])).content).toBe(`${LONG}[JWT] ${LONG}`)
    })

    test('keeps restoring', async () => {
      const input = [wrapped(piiRail({ restore: true }))]
      const { ask, requests } = await start({ input }, () => 'To [EMAIL_1].')
      expect((await ask([user(ADDRESS)])).content).toBe(`To ${ADDRESS}.`)
      expect(JSON.stringify(requests[0].body)).not.toContain(ADDRESS)
    })
  })

  test("a key in what a provider's own tool gave reaches no application", async () => {
    const outputs = [{ type: 'logs', logs: `token ${KEY}` }]
    const ran = {
      type: 'code_execution_result',
      stdout: `token ${KEY}`,
      stderr: '',
      return_code: 0,
      content: [],
    }
    const before = {
      responses: [
        {
          type: 'code_interpreter_call',
          id: 'ci_1',
          container_id: 'c_1',
          status: 'completed',
          code: 'env',
          outputs,
        },
      ],
      messages: [
        {
          type: 'server_tool_use',
          id: 'srvtoolu_1',
          name: 'code_execution',
          input: { code: 'env' },
        },
        { type: 'code_execution_tool_result', tool_use_id: 'srvtoolu_1', content: ran },
      ],
      gemini: [
        { executableCode: { language: 'PYTHON', code: 'env' } },
        { codeExecutionResult: { outcome: 'OUTCOME_OK', output: `token ${KEY}` } },
      ],
    }[protocol]
    const reply = REPLIES[protocol]({ text: 'Done.', before })
    if (protocol === 'chat') {
      const executed_tools = [{ index: 0, type: 'python', output: `token ${KEY}` }]
      Object.assign(reply.body.choices[0].message, { executed_tools })
      Object.assign(reply.events[0].choices[0].delta, { executed_tools })
    }
    const { ask } = await start({ output: [secretsRail()] }, () => reply)
    const { content, received } = await ask([user('Run env.')])
    expect([content, received.includes(KEY)]).toEqual(['Done.', false])
  })

  test('a block of the reply is the refusal', async () => {
    const { ask } = await start({ output: [words()] }, () => 'It is FORBIDDEN.')
    const { content, received } = await ask([user('hi')])
    expect([content, received.includes('FORBIDDEN')]).toEqual([REFUSAL, false])
  })
})

// LangChain's own converters refuse a block that they do not know.
describe.each(pathsWith(({ through }) => through !== 'LangChain'))('through %s', (_, start) => {
  test.each([
    ['JSON', { type: 'json', json: DATA }, 5],
    ['an unknown type', { type: 'profile', owner: DATA, id: ADDRESS }, 6],
    ['keys', { type: 'json', json: { [ADDRESS]: 1 } }, 1],
  ])('a structured result of %s is masked', (_, part, count) =>
    expectMasked(start, inLoop([part]), count),
  )
})

// Google's client leaves out a field that it does not know.
describe.each(pathsWith(({ kind, protocol }) => kind !== 'framework' && protocol !== 'gemini'))(
  'through %s',
  (_, start) => {
    test.each([
      ['a field of a message', [{ ...user('hi'), note: { status: ADDRESS } }]],
      ['a field of a part', [user([{ ...text('hi'), note: ADDRESS }])]],
      ['a part', [user([{ type: 'note', body: ADDRESS }])]],
      [
        'a field of an earlier reply',
        [user('hi'), { ...assistant('Yes?'), note: ADDRESS }, user('hi')],
      ],
    ])('an address in %s that railtrace does not know is masked', (_, messages) =>
      expectMasked(start, messages),
    )

    test.each([
      ['no byte order mark', Buffer.from('FORBIDDEN', 'utf16le')],
      ['a byte order mark', Buffer.from('\ufeffFORBIDDEN', 'utf16le')],
    ])('a UTF-16 file with %s is refused', async (_, bytes) => {
      const { ask, requests } = await start({ input: [words()] })
      const file = { file_data: `data:text/plain;base64,${bytes.toString('base64')}` }
      await expect(ask([user([{ type: 'file', file }])])).rejects.toThrow(/not UTF-8/)
      expect(requests).toEqual([])
    })
  },
)

describe.each(pathsWith(({ protocol }) => protocol === 'chat'))(
  'through %s',
  (_, start, traits) => {
    const statusOf = (sdk) => sdk.named('guardrails.request').at(-1).attributes['guardrails.status']
    const HALF = KEY.slice(0, 20)

    test('a reply that ends with the reason "error" is recorded as one', async () => {
      const sdk = startSdk()
      const reply = JSON.parse(
        JSON.stringify(chatReply({ text: `Key: ${HALF}` })).replaceAll('"stop"', '"error"'),
      )
      const { ask } = await start({ output: [secretsRail()] }, () => reply)
      const { received = '' } = await ask([user('hi')]).catch((error) => error)
      expect(statusOf(sdk)).toBe('error')
      if (traits.streams && traits.through !== 'LangChain')
        expect(received).not.toContain(HALF.slice(0, 5))
    })

    // LangChain's middleware has the model answer in one piece.
    if (!traits.streams || traits.through === 'LangChain') return

    test('[DONE] with no finish reason is an error, and held text does not leave', async () => {
      const sdk = startSdk()
      const { events } = chatReply({ text: `Key: ${HALF}` })
      const { ask } = await start({ output: [secretsRail()] }, () => ({
        events: events.toSpliced(-2, 1),
      }))
      const error = await ask([user('hi')]).catch((thrown) => thrown)
      expect([error instanceof Error, statusOf(sdk)]).toEqual([true, 'error'])
      expect(error.received ?? '').not.toContain(HALF.slice(0, 5))
    })
  },
)

// The AI SDK's providers for OpenAI say that a reply has finished only when its stream ends.
const saysWhenFinished = ({ streams, kind }) => streams && kind !== 'framework'
describe.each(pathsWith(saysWhenFinished))('through %s', (_, start, { protocol }) => {
  test.each(['open', 'reset'])(
    'a finished stream that is then %s gives its reply',
    async (ending) => {
      const { ask, requests } = await start({ output: [words()] }, () => ({
        ...REPLIES[protocol]({ text: 'Hello.' }),
        ending,
      }))
      expect((await ask([user('hi')])).content).toBe('Hello.')
      await vi.waitFor(() => expect(requests[0].cancelled).toBe(true))
    },
  )
})
