import { describe, expect, test } from 'vitest'
import {
  ADDRESS,
  assistant,
  EMAIL,
  everyType,
  LONG,
  pii,
  REFUSAL,
  toolCall,
  user,
  WITHHELD,
  words,
} from '../support/fixtures.ts'
import { rawReply } from '../support/provider.ts'
import { ENGINE_PATHS, OPENAI_PATHS, PATHS } from './paths.ts'

const masking = (email = EMAIL) => everyType(pii({ patterns: { email } }))
const result = (content) => ({ role: 'tool', tool_call_id: 'call-1', content })
const text = (text, more) => ({ type: 'text', text, ...more })
const image = { type: 'image_url', image_url: { url: 'data:image/png;base64,AAAA' } }
const GREEDY = /\S{1,64}@\S{1,255}\.\w+/

describe.each(PATHS)('through %s', (_, start) => {
  test.each([
    String.raw`{"a":"Steps:\nFORBIDDEN"}`,
    String.raw`{"a":"${LONG}\u0046ORBIDD\u0045N ${LONG}"}`,
  ])('no escape in a JSON reply hides a word: %#', async (reply) => {
    const { ask } = await start(everyType(words()), () => reply)
    expect((await ask([user('hi')])).content).toContain(REFUSAL)
  })

  test.each([EMAIL, GREEDY])(
    'the mask %s changes only the address in a JSON reply',
    async (pattern) => {
      const order = { order: 7, note: LONG, to: 'kim@example.com', paid: true }
      const { ask } = await start(masking(pattern), () => JSON.stringify(order))
      expect(JSON.parse((await ask([user('hi')])).content)).toEqual({ ...order, to: '[EMAIL]' })
    },
  )

  test.each(['请把发票寄到', '😀'.repeat(40)])(
    'a mask leaves the text before an address: %s',
    async (before) => {
      const { ask, requests } = await start(masking(), () => before + ADDRESS)
      expect((await ask([user(before + ADDRESS)])).content).toBe(`${before}[EMAIL]`)
      expect(requests[0].body.messages).toEqual([user(`${before}[EMAIL]`)])
    },
  )

  test.each([
    ['drop', [user('hi'), assistant('Hello.'), user(WITHHELD), assistant(REFUSAL), user('go on')]],
    [
      'keep',
      [user('hi'), assistant('Hello.'), user('FORBIDDEN'), assistant(REFUSAL), user('go on')],
    ],
  ])('with refusedTurns: %s, a chat goes on after a refusal', async (refusedTurns, sent) => {
    const { ask, requests } = await start({ input: [words()], refusedTurns })
    const reply = await ask([
      user('hi'),
      assistant('Hello.'),
      user('FORBIDDEN'),
      assistant(REFUSAL),
      user('go on'),
    ])
    expect([reply.content, requests[0].body.messages]).toMatchObject(['Hello.', sent])
  })
})

describe.each(OPENAI_PATHS)('through %s', (_, start) => {
  test.each([
    ['an empty user message', [user('FORBIDDEN'), assistant('Hello.'), user(' ')]],
    ["a tool's result", [user('FORBIDDEN'), assistant(null, [toolCall({})]), result('Found.')]],
    [
      'an escaped tool result',
      [user('hi'), assistant(null, [toolCall({})]), result(String.raw`["\u0046ORBIDDEN"]`)],
    ],
    [
      'a text file',
      [
        user([
          { type: 'file', file: { file_data: `data:text/plain;base64,${btoa('FORBIDDEN')}` } },
        ]),
      ],
    ],
    ['a part of an unknown type', [user([{ type: 'note', body: 'FORBIDDEN' }])]],
  ])('%s hides no word', async (_, messages) => {
    const { ask, requests } = await start(everyType(words()))
    expect([(await ask(messages)).content, requests]).toEqual([REFUSAL, []])
  })

  test.each([
    [{ role: 'user', parts: [{ text: 'FORBIDDEN' }] }, /"parts"/],
    [user([{ type: 'tool_result', content: 'FORBIDDEN' }]), /tool_result/],
    [user([{ type: 'tool_use', input: { q: 'FORBIDDEN' } }]), /tool_use/],
  ])('%j is refused by name', async (message, named) => {
    const { ask, requests } = await start(everyType(words()))
    const error = await ask([message]).catch((thrown) => thrown)
    expect([error.message, error.status ?? error.name, requests]).toEqual([
      expect.stringMatching(named),
      expect.toBeOneOf([400, 422, 'TypeError']),
      [],
    ])
  })

  test('parts keep their order and markers', async () => {
    const marker = { cache_control: { type: 'ephemeral' } }
    const { ask, requests } = await start(masking())
    await ask([user([text('one'), image, text('two'), image, text(ADDRESS, marker)])])
    expect(requests[0].body.messages).toEqual([
      user([text('one'), image, text('two'), image, text('[EMAIL]', marker)]),
    ])
  })

  test('JSON in tool arguments and tool results changes only where it matched', async () => {
    const json = (to) => JSON.stringify({ order: 7, to, paid: true })
    const { ask, requests } = await start(masking(GREEDY), () => ({
      toolCalls: [toolCall(json(ADDRESS))],
    }))
    const reply = await ask([user('hi'), assistant(null, [toolCall({})]), result(json(ADDRESS))])
    expect([requests[0].body.messages[2].content, reply.tool_calls[0].function.arguments]).toEqual([
      json('[EMAIL]'),
      json('[EMAIL]'),
    ])
  })

  test('a matched number becomes a string, but in tool arguments fails closed', async () => {
    const json = '{"card":4111111111111111}'
    const script = ({ messages }) =>
      messages[0].content === 'call' ? { toolCalls: [toolCall(json)] } : json
    const { ask } = await start(masking(/\d{16}/), script)
    expect((await ask([user('hi')])).content).toBe('{"card":"[EMAIL]"}')
    expect((await ask([user('call')])).content).toMatch(/could not be completed/)
  })

  test("a tool call's signature and checked reasoning are passed on", async () => {
    const call = {
      ...toolCall({ q: ADDRESS }),
      extra_content: { google: { thought_signature: 'c2ln' } },
    }
    const message = { content: null, reasoning_content: `Ask ${ADDRESS}`, tool_calls: [call] }
    const { ask } = await start(masking(), () =>
      rawReply(message, [{ ...message, tool_calls: [{ index: 0, ...call }] }]),
    )
    expect(await ask([user('hi')])).toMatchObject({
      reasoning_content: 'Ask [EMAIL]',
      tool_calls: [{ ...toolCall({ q: '[EMAIL]' }), extra_content: call.extra_content }],
    })
  })

  test("a model's refusal is checked, and still a refusal", async () => {
    const { ask } = await start(masking(), () =>
      rawReply({ content: null, refusal: `No, ${ADDRESS}` }),
    )
    expect((await ask([user('hi')])).refusal).toBe('No, [EMAIL]')
  })

  test.each([
    ['audio', { id: 'a1', transcript: 'FORBIDDEN' }],
    ['function_call', { name: 'search', arguments: '{"q":"FORBIDDEN"}' }],
  ])('a reply with %s is checked like any other', async (field, value) => {
    const { ask } = await start(everyType(words()), () =>
      rawReply({ content: null, [field]: value }),
    )
    expect((await ask([user('hi')])).content).toBe(REFUSAL)
  })
})

// The official client cannot read these streams, with or without a guard.
describe.each(ENGINE_PATHS)('through %s', (_, start) => {
  test('deltas with blocks, a null index and an empty finish reason give the whole reply', async () => {
    const reply = rawReply({ content: [text(`Mail ${ADDRESS}`)] }, [
      { content: [text('Mail pat@')] },
      { content: [text('example.com')] },
    ])
    reply.events.push({
      ...reply.events[0],
      choices: [{ index: null, delta: {}, finish_reason: '' }],
    })
    const { ask } = await start(masking(), () => reply)
    expect((await ask([user('hi')])).content).toBe('Mail [EMAIL]')
  })

  test.each(['', 'same'])('two tool calls with no index and the ID "%s" stay two', async (id) => {
    const calls = [toolCall({ q: 'a' }, id), toolCall({ q: 'b' }, id)]
    const { ask } = await start(masking(), () =>
      rawReply(
        { tool_calls: calls },
        calls.map((call) => ({ tool_calls: [call] })),
      ),
    )
    expect((await ask([user('hi')])).tool_calls.map((call) => call.function.arguments)).toEqual([
      '{"q":"a"}',
      '{"q":"b"}',
    ])
  })
})
