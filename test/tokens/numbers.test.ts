/** Which token a value gets, and what stays the same from one request to the next. */
import { allow, createRails, patternRail, piiRail, secretsRail } from 'railtrace'
import { describe, expect, test, vi } from 'vitest'
import { assistant, toolCall, toolResult, user } from '../support/fixtures.ts'
import { counted, tokensIn } from '../support/tokens.ts'
import { pathsWith } from '../traffic/paths.ts'
import { startGuarded } from '../wire/guarded.ts'
import { inAnyProtocol } from '../wire/replies.ts'
import { CHATS, readme, replica, startChats } from './chats.ts'

const [KIM, LEE] = ['kim@example.org', 'lee@example.org']
const PASSWORD = 'Xk29mQ7vLp4w'

const sent = async (messages, options) =>
  (await createRails(readme(options)).check({ messages, types: ['input'] })).messages

describe.each(CHATS)('in %s (streamed: %s)', (protocol, streams) => {
  test('over replicas A, B and A, a model that follows its thought mails the lawyer', async () => {
    const { open, requests } = await startChats(protocol, streams, (read) => {
      const [, named] = /(?:lawyer is|Lawyer:) (\[\w+\])(?!.*Lawyer:)/.exec(read)
      return read.includes('Mail him')
        ? { input: { to: named } }
        : { thought: `Lawyer: ${named}`, text: 'Noted.' }
    })
    const [a, b, chat] = [replica(), replica(), open()]
    await chat.say(a, `My lawyer is ${KIM}`)
    await chat.say(b, `My rival is ${LEE}`)
    expect((await chat.say(a, 'Mail him')).call.input).toEqual({ to: KIM })
    for (const at of [1, 2])
      expect(requests[at].items.slice(0, requests[at - 1].items.length)).toEqual(
        requests[at - 1].items,
      )
  })

  test("a tool's description stays when the user gives an address, also the same one", async () => {
    const { open, requests } = await startChats(protocol, streams, () => ({ text: 'Noted.' }))
    const chat = open({ tools: [{ name: 'search', description: `As in ${KIM}` }] })
    for (const text of ['Hi', `I am ${LEE}`, `Or ${KIM}`]) await chat.say(replica(), text)
    const tools = requests.map(({ settings }) => JSON.stringify(settings.tools))
    expect([new Set(tools).size, tokensIn(tools[0]).length]).toEqual([1, 1])
  })

  test('a number is hidden from the turn on in which it is called a phone number', async () => {
    const { open, requests } = await startChats(protocol, streams, () => ({ text: 'Noted.' }))
    const [fetch, chat] = [replica(), open()]
    for (const text of [
      'Note 7700900123',
      'Yes',
      'That is my phone: 7700900123',
      'Again 7700900123',
    ])
      await chat.say(fetch, text)
    expect(counted(requests[3].text)).toMatch(
      /Note 7700900123.*phone: \[PHONE_1\].*Again \[PHONE_1\]/,
    )
  })

  // Chat has no signature on its reasoning.
  test.skipIf(protocol === 'chat')('signed thinking goes back as it came', async () => {
    const thought = 'Ask 8.8.8.8, or jane@acme.com.'
    const { open, requests } = await startChats(protocol, streams, () => ({ thought, input: {} }))
    const chat = open()
    const { call } = await chat.say(replica(), 'Look it up')
    await chat.answer(replica(), call, 'Found.')
    expect(requests[1].text).toContain(thought)
  })
})

test.each([
  [
    '/messages',
    [
      { type: 'compaction', content: `Alice is ${KIM}.`, signature: 'c2ln' },
      { type: 'server_tool_use', id: 's1', name: 'web_search', input: { query: KIM } },
      {
        type: 'web_search_tool_result',
        tool_use_id: 's1',
        content: [{ type: 'web_search_result', title: KIM }],
      },
      { type: 'mcp_tool_result', tool_use_id: 's2', content: [{ type: 'text', text: KIM }] },
    ],
    (content) => ({ messages: [assistant(content), user(`Is it ${KIM}?`)] }),
  ],
  [
    '/responses',
    [
      { type: 'compaction', encrypted_content: 'c2ln' },
      { type: 'web_search_call', id: 'w1', action: { type: 'search', query: KIM } },
      { type: 'mcp_call', id: 'm1', name: 'find', arguments: `{"q":"${KIM}"}`, output: KIM },
    ],
    (items) => ({ input: [...items, user(`Is it ${KIM}?`)] }),
  ],
  [
    '/models/fake:generateContent',
    [{ executableCode: { code: `print("${KIM}")` } }, { codeExecutionResult: { output: KIM } }],
    (parts) => ({
      contents: [
        { role: 'model', parts },
        { role: 'user', parts: [{ text: `Is it ${KIM}?` }] },
      ],
    }),
  ],
  [
    '/chat/completions',
    [{ type: 'reasoning.text', text: KIM, signature: 'c2ln' }],
    (reasoning_details) => ({
      messages: [{ ...assistant('Yes.'), reasoning_details }, user(`Is it ${KIM}?`)],
    }),
  ],
])("the provider's own words go back untouched to %s", async (path, own, toBody) => {
  const { post, requests } = await startGuarded(
    inAnyProtocol(() => ({ text: 'Yes.' })),
    {},
    readme(),
  )
  await post(path, toBody(own))
  expect(counted(requests[0].text)).toBe(
    JSON.stringify(toBody(own)).replace(`it ${KIM}`, 'it [EMAIL_1]'),
  )
})

describe.each(pathsWith(({ streams }) => !streams))('through %s', (_, start) => {
  const twice = `DB_PASSWORD=${PASSWORD}\nIt logs in with ${PASSWORD}.`

  test.each([
    ["a tool's result", {}, [user('Read it.'), assistant(null, [toolCall({})]), toolResult(twice)]],
    ['a message that was blocked', {}, [user(twice), assistant('Sorry.'), user('Go on.')]],
    ['a later message', {}, [user(twice), assistant('Sorry.'), user(`Try ${PASSWORD}`)]],
    ['a text that is masked', { mask: true }, [user(twice)]],
  ])('every copy of a password is hidden in %s', async (_, options, messages) => {
    const { ask, requests } = await start({ input: [secretsRail(options)] })
    await ask(messages)
    expect(JSON.stringify(requests[0].body)).toMatch(
      new RegExp(`^(?!.*${PASSWORD}).*with \\[PASSWORD`),
    )
  })
})

test('with no key, a token tells nothing of its value', async () => {
  expect(await sent([user(`I am ${KIM}`)])).toEqual(await sent([user(`I am ${LEE}`)]))
})

test('two values in like places get two tokens, and a trim changes neither', async () => {
  const turn = (address, thought) => [
    { ...assistant('Noted.'), reasoning_content: thought },
    user(`Mail ${address}`),
  ]
  const history = [user('Hi'), ...turn(KIM, 'One.'), ...turn(LEE, 'Two.')]
  const [whole, trimmed] = [tokensIn(await sent(history)), tokensIn(await sent(history.slice(3)))]
  expect([new Set(whole).size, trimmed]).toEqual([2, whole.slice(1)])
})

test("a token that stands before a value's place is not given to that value", async () => {
  const messages = [assistant('Noted.'), user(`Mail ${KIM}`)]
  const [token] = tokensIn(await sent(messages))
  expect(new Set(tokensIn(await sent([user(`Not ${token}`), ...messages]))).size).toBe(2)
})

test('with maskKey, a value has one token in any place, and another with another key', async () => {
  const tokenOf = async (text, options) => tokensIn(await sent([user(text)], options))[0]
  const token = await tokenOf(`I am ${KIM}`, { maskKey: 'one' })
  expect(await tokenOf(`Mail ${KIM} now`, { maskKey: 'one' })).toBe(token)
  expect(await tokenOf(`I am ${LEE}`, { maskKey: 'one' })).not.toBe(token)
  expect(await tokenOf(`I am ${KIM}`, { maskKey: 'two' })).not.toBe(token)
  vi.stubEnv('RAILTRACE_MASK_KEY', 'one\n')
  expect(await tokenOf(KIM)).toBe(token)
})

test('thousands of values in one text each get a number of their own', async () => {
  const addresses = Array.from({ length: 5000 }, (_, at) => `user${at}@example.org`)
  expect(new Set(tokensIn(await sent([user(addresses.join(' '))]))).size).toBe(5000)
})

test('a judge gets the token that the model gets', async () => {
  const check = vi.fn(() => allow())
  const messages = await sent([user(KIM)], {
    input: [{ name: 'judge', check }, piiRail({ restore: true })],
  })
  expect(check.mock.calls[0][0].text).toBe(messages[0].content)
})

test('one call of checkTexts has one set of tokens', async () => {
  const results = await createRails(readme()).checkTexts([KIM, LEE, KIM])
  expect(counted(results.map(({ content }) => content))).toEqual([
    '[EMAIL_1]',
    '[EMAIL_2]',
    '[EMAIL_1]',
  ])
})

test.each([
  ['/responses', (id) => ({ input: 'hi', safety_identifier: id })],
  ['/chat/completions', (id) => ({ messages: [user('hi')], user: id, prompt_cache_key: id })],
  ['/messages', (id) => ({ messages: [user('hi')], metadata: { user_id: id } })],
])('users whose IDs are addresses stay apart at %s', async (path, toBody) => {
  for (const input of [[piiRail({ restore: true })], [piiRail({ mask: true })], [piiRail()]]) {
    const { post, requests } = await startGuarded(
      inAnyProtocol(() => ({ text: 'Hi.' })),
      {},
      { input },
    )
    for (const id of [KIM, LEE, KIM]) await post(path, toBody(id))
    const [first, second, third] = requests.map(({ text }) => text)
    expect([first === second, first === third, /@/.test(first + second)]).toEqual([
      false,
      true,
      false,
    ])
  }
})

test("a word that a pattern masks is not masked inside a longer word of the model's", async () => {
  const input = [patternRail({ name: 'words', patterns: { word: ['pass'] }, mask: true })]
  const messages = await sent([user('pass'), assistant('A passport.'), user('Yes.')], { input })
  expect(messages.map(({ content }) => content)).toEqual(['[WORD]', 'A passport.', 'Yes.'])
})
