import { createRails, piiRail, toolRail } from 'railtrace'
import { createHandler } from 'railtrace/server'
import { expect, test } from 'vitest'
import {
  ADDRESS,
  assistant,
  LONG,
  RAW,
  REFUSAL,
  toolCall,
  user,
  WITHHELD,
  words,
} from '../support/fixtures.ts'
import { CONVERSATION, distinct, pairs, ROUND_TRIP, startSdk } from '../support/sdk.ts'
import { asRead } from '../support/tokens.ts'
import { posting } from '../support/wire.ts'
import { strict } from '../wire/guarded.ts'

const NULLS = { images: null, tools: null, tool_calls: null, structured_messages: null }
const text = (text) => ({ type: 'text', text })

/** Each call goes to a handler of its own, as to another replica. */
async function call(body, { served = createRails(strict()), headers, ...options } = {}) {
  const url = 'http://127.0.0.1/beta/litellm_basic_guardrail_api'
  const init = posting({ ...NULLS, ...body }, headers)
  const response = await createHandler(served, options)(new Request(url, init))
  return response.ok ? response.json() : response.status
}
const asking = (structured_messages, more) => ({
  input_type: 'request',
  structured_messages,
  texts: structured_messages.flatMap(({ content }) =>
    Array.isArray(content) ? content.flatMap((part) => part.text ?? []) : (content ?? []),
  ),
  ...more,
})
const replying = (texts, more) => ({ input_type: 'response', texts, ...more })

test("the calls for one model call are one round trip, in the caller's conversation and trace", async () => {
  const sdk = startSdk()
  const ids = {
    litellm_call_id: 'call-1',
    litellm_trace_id: 'chat-42',
    request_data: { user_api_key_end_user_id: 'u1', user_api_key_user_id: 'team' },
    request_headers: { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01` },
  }
  for (const body of [asking([user('hi')], ids), replying(['Hello.'], ids)])
    expect((await call(body, { recordUser: true })).action).toBe('NONE')
  expect(pairs(sdk.rails())).toEqual([
    ['input pii allow', 'input words allow', 'output pii allow', 'output words allow'],
  ])
  expect(
    [ROUND_TRIP, CONVERSATION, 'user.id', 'request.id'].flatMap((key) => distinct(sdk.spans, key)),
  ).toEqual(['call-1', 'chat-42', 'u1', 'a'.repeat(16)])
})

test('masks go back one to one, and each text meets the rails of its role', async () => {
  const messages = [
    { role: 'system', content: `FORBIDDEN ${ADDRESS}` },
    user([text(ADDRESS), { type: 'image_url', image_url: { url: 'x' } }, text(''), text('Hi')]),
    assistant(ADDRESS, [toolCall({})]),
    { role: 'tool', tool_call_id: 'call-1', content: `Owner: ${ADDRESS}` },
  ]
  expect(await call(asking(messages))).toEqual({
    action: 'GUARDRAIL_INTERVENED',
    texts: ['FORBIDDEN [EMAIL]', '[EMAIL]', '', 'Hi', '[EMAIL]', 'Owner: [EMAIL]'],
  })
  expect(await call(replying(['Fine.', ADDRESS]))).toMatchObject({
    action: 'GUARDRAIL_INTERVENED',
    texts: ['Fine.', '[EMAIL]'],
  })
})

test("a text that no message has is checked as the user's", async () => {
  for (const structured_messages of [null, [user('hi')]]) {
    const body = { input_type: 'request', structured_messages, texts: ['hi', ADDRESS] }
    expect((await call(body)).texts).toEqual(['hi', '[EMAIL]'])
  }
})

test('the texts of a refused turn do not go on', async () => {
  const { texts } = await call(asking([user('FORBIDDEN'), assistant(REFUSAL), user('Please')]))
  expect(texts).toEqual([WITHHELD, REFUSAL, 'Please'])
})

test.each([
  ['input', asking([user('FORBIDDEN')]), /can't help.*words/],
  ['a reply', replying(['Fine.', 'FORBIDDEN']), /can't help.*words/],
  ['a tool call', replying(null, { tool_calls: [toolCall({ q: 'FORBIDDEN' })] }), /words/],
  ['a mask in a tool call', replying([], { tool_calls: [toolCall({ q: ADDRESS })] }), /takes back/],
  ['a mask in a name', asking([{ ...user('hi'), name: ADDRESS }]), /takes back/],
  ['a mask in a text that it did not list', asking([user(ADDRESS)], { texts: [] }), /takes back/],
  ['what rails cannot read', asking([{ ...user('hi'), parts: ['FORBIDDEN'] }]), /cannot read/],
])('%s is a block, with a 200', async (_, body, reason) => {
  startSdk()
  const answer = await call(body)
  expect(answer).toEqual({ action: 'BLOCKED', blocked_reason: expect.stringMatching(reason) })
  expect(answer.blocked_reason).not.toMatch(RAW)
})

test('what LiteLLM may send of a stream so far is never taken back, and holds no part of a value', async () => {
  const served = createRails({ output: [piiRail({ mask: true })] })
  const whole = `😀${LONG}Write to ${'x'.repeat(60)}.${ADDRESS} 😀 ${LONG}`
  const { texts: final } = await call(replying([whole]), { served })
  let sent = ''
  for (let end = 2; end < whole.length; end += 9) {
    const soFar = whole.slice(0, end).toWellFormed()
    const { texts = [soFar], stream_holdback_chars } = await call(replying([soFar]), { served })
    sent = [...texts[0]].slice(0, -stream_holdback_chars[0]).join('')
    expect(final[0].slice(0, sent.length)).toBe(sent)
  }
  expect(sent).toContain('Write to [EMAIL]')
})

test('the key, else config_id, picks the configuration, and the model does not matter', async () => {
  const served = {
    strict: { rails: createRails({ input: [words()] }), keys: ['one', 'both'] },
    lax: { rails: createRails(), keys: ['both'] },
  }
  const ask = async (key, config_id) => {
    const more = { model: 'gpt', additional_provider_specific_params: { config_id } }
    const answer = await call(asking([user('FORBIDDEN')], more), {
      served,
      headers: { 'x-api-key': key },
    })
    return answer.action ?? answer
  }
  expect(
    await Promise.all([ask('one'), ask('one', 'lax'), ask('both', 'lax'), ask('wrong')]),
  ).toEqual(['BLOCKED', 404, 'NONE', 401])
})

test('the hold-back is counted in code points, as Python counts', async () => {
  const served = createRails({ output: [words({ contextSize: 10 })] })
  const { stream_holdback_chars } = await call(replying([`${LONG}${'😀 '.repeat(5)}`]), { served })
  expect(stream_holdback_chars).toEqual([10])
})

test('a reply goes to the configuration of its request, whatever the provider calls the model', async () => {
  const served = { 'gpt-4.1-mini': createRails({ output: [words()] }), lax: createRails() }
  await call(asking([user('hi')], { model: 'gpt-4.1-mini', litellm_call_id: 'known' }), { served })
  for (const more of [
    { model: 'gpt-4.1-mini-2025-04-14' },
    { model: 'other', litellm_call_id: 'known' },
  ])
    expect((await call(replying(['FORBIDDEN'], more), { served })).action).toBe('BLOCKED')
})

test('a mask of a reply, which LiteLLM would drop in a stream, is a block unless the operator says that it is applied', async () => {
  const ask = async (params) =>
    (
      await call(
        replying([ADDRESS], {
          litellm_version: '1.82.6',
          additional_provider_specific_params: params,
        }),
      )
    ).action
  expect([await ask({}), await ask({ applies_masks: true })]).toEqual([
    'BLOCKED',
    'GUARDRAIL_INTERVENED',
  ])
})

test('a tool call with the mask of a withheld value is blocked', async () => {
  const served = createRails({ input: [piiRail()] })
  const mailing = async (to) =>
    (await call(replying([], { tool_calls: [toolCall({ to })] }), { served })).action
  expect([await mailing('[EMAIL_482913]'), await mailing('the board')]).toEqual(['BLOCKED', 'NONE'])
})

test('masks are restored, and toolRail knows the request', async () => {
  const served = createRails({ input: [piiRail({ restore: true })], toolCall: [toolRail()] })
  const ids = { litellm_call_id: 'c1', litellm_version: '1.82.6' }
  const { texts } = await call(asking([user(`I am ${ADDRESS} of docs.example.com`)], ids), {
    served,
  })
  expect((await call(replying([asRead(texts, 'Hi [EMAIL_1]')], ids), { served })).texts).toEqual([
    `Hi ${ADDRESS}`,
  ])
  const opening = async (url) =>
    (await call(replying([], { ...ids, tool_calls: [toolCall({ url })] }), { served })).action
  expect([
    await opening('https://docs.example.com'),
    await opening('https://evil.example'),
  ]).toEqual(['NONE', 'BLOCKED'])
})
