import { SpanStatusCode } from '@opentelemetry/api'
import { allow, block, createRails, transform } from 'railtrace'
import { describe, expect, test, vi } from 'vitest'
import { ADDRESS, assistant, pii, saying, toolCall, user, words } from '../support/fixtures.ts'
import { startSdk } from '../support/sdk.ts'

const never = () => new Promise(() => {})
const text = (text) => ({ type: 'text', text })
const image = { type: 'image_url', image_url: { url: 'data:,' } }

test.each([
  [[user('a')], undefined, ['input']],
  [[user('a'), assistant('b', [toolCall({})])], undefined, ['input', 'tool_call', 'output']],
  [
    [user('a'), assistant(null, [toolCall({})]), { role: 'tool', content: 'c' }],
    undefined,
    ['tool_result', 'input'],
  ],
  [
    [user('a'), assistant('b')],
    ['output', 'input'],
    ['input', 'output'],
  ],
])('%j with types %j meets %j', async (messages, types, expected) => {
  const sdk = startSdk()
  const all = [words()]
  await createRails({ input: all, output: all, toolCall: all, toolResult: all }).check({
    messages,
    types,
  })
  expect(sdk.rails().map((span) => span.attributes['rail.type'])).toEqual(expected)
})

test('content as parts is blocked, or masked with the image kept', async () => {
  const rails = createRails({ input: [words(), pii()] })
  expect((await rails.check(saying([text('hi'), image, text('FORBIDDEN')]))).status).toBe('blocked')
  const masked = await rails.check(saying([text('hi'), image, text(ADDRESS)]))
  expect(masked).toMatchObject({
    status: 'modified',
    content: 'hi\n[EMAIL]',
    messages: [user([text('hi'), image, text('[EMAIL]')])],
  })
})

test.each([
  ['turn', 'passed'],
  ['history', 'blocked'],
])('an old turn under scope %s is %s', async (scope, status) => {
  const messages = [user('FORBIDDEN'), assistant('No.'), user('hello')]
  expect((await createRails({ input: [words({ scope })] }).check({ messages })).status).toBe(status)
})

test('rewriting rails go first, in a chain, and the first block ends the run', async () => {
  const sdk = startSdk()
  const append = (name) => ({ name, rewrites: true, check: ({ text }) => transform(text + name) })
  const judge = { name: 'judge', check: ({ text }) => (text === '-ab' ? block() : allow()) }
  await createRails({ input: [judge, append('a'), words(), append('b')] }).check(saying('-'))
  expect(sdk.verdicts()).toEqual(['input a transform', 'input b transform', 'input judge block!'])
})

test('in parallel, the first block aborts the rest and alone stops the request', async () => {
  const sdk = startSdk()
  let signal
  const slow = {
    name: 'slow',
    check(input) {
      signal = input.signal
      return never()
    },
  }
  const result = await createRails({
    parallel: true,
    input: [slow, words(), words({ name: 'twin' })],
  }).check(saying('FORBIDDEN'))
  expect([result.rail, signal.aborted]).toEqual(['words', true])
  expect(sdk.verdicts()).toEqual(['input words block!', 'input twin block', 'input slow cancelled'])
  expect(sdk.span('guardrails.input slow').status.code).toBe(SpanStatusCode.UNSET)
})

test('monitor mode records verdicts and changes nothing', async () => {
  const sdk = startSdk()
  const mode = 'monitor'
  const rails = createRails({
    input: [pii({ mode }), words({ mode }), { name: 'broken', mode, check() {} }],
  })
  expect(await rails.check(saying(`FORBIDDEN ${ADDRESS}`))).toMatchObject({
    status: 'passed',
    content: `FORBIDDEN ${ADDRESS}`,
  })
  expect(sdk.verdicts()).toEqual(['input pii transform', 'input words block', 'input broken error'])
  expect(sdk.rails().map((span) => span.attributes['rail.mode'])).toEqual([mode, mode, mode])
})

describe.each([
  ['throws', () => JSON.parse('{'), 'SyntaxError'],
  ['aborts by itself', () => AbortSignal.abort().throwIfAborted(), 'AbortError'],
  ['returns undefined', () => {}, 'RailOutcomeError'],
  ['returns {}', async () => ({}), 'RailOutcomeError'],
  ['rewrites without saying so', () => transform('x'), 'RailOutcomeError'],
  ['never settles', never, 'RailTimeoutError'],
])('a rail that %s', (_, check, type) => {
  const run = (onError) =>
    createRails({ input: [{ name: 'broken', check, onError, timeoutMs: 10 }] }).check(saying('hi'))

  test('fails closed', async () => {
    const sdk = startSdk()
    expect(await run()).toMatchObject({
      status: 'blocked',
      failed: true,
      rail: 'broken',
      content: expect.stringMatching(/could not be completed/),
    })
    expect(sdk.rails()).toMatchObject([
      {
        status: { code: SpanStatusCode.ERROR },
        attributes: { 'error.type': type, 'rail.stop': true },
      },
    ])
  })

  test('passes with onError allow, and is still recorded', async () => {
    const sdk = startSdk()
    expect(await run('allow')).toMatchObject({ status: 'passed', failed: false, content: 'hi' })
    expect(sdk.verdicts()).toEqual(['input broken error'])
  })
})

test('a rail keeps its this, and cannot claim to have failed', async () => {
  class Own {
    name = 'own'
    #reason = 'mine'
    check() {
      return { ...block({ reason: this.#reason }), failed: true }
    }
  }
  expect(await createRails({ input: [new Own()] }).check(saying('hi'))).toMatchObject({
    reason: 'mine',
    failed: false,
  })
})

test.each([
  [{ messages: 'hi' }, /messages: expected array/],
  [{ messages: [] }, /at least one message/],
  [{ messages: [{ role: 'human', content: 'x' }] }, /messages\[0\]\.role/],
  [saying({ text: 'x' }), /messages\[0\]\.content/],
  [saying(['x']), /messages\[0\]\.content/],
  [saying([{ type: 'text', value: 'x' }]), /messages\[0\]\.content/],
  [saying('x', { type: ['input'] }), /"type"/],
  [saying('x', { types: ['output'] }), /none has a role that output rails check/],
  [{ messages: [{ role: 'system', content: 'x' }] }, /system message, which no rail checks/],
])('%j is refused before any rail runs', async (request, cause) => {
  const check = vi.fn(allow)
  await expect(createRails({ input: [{ name: 'spy', check }] }).check(request)).rejects.toThrow(
    cause,
  )
  expect(check).not.toHaveBeenCalled()
})

test.each([
  [{ inputs: [] }, /"inputs"/],
  [{ input: [{ name: 'x' }] }, /input\[0\]\.check: expected a function/],
  [{ output: [{ name: 'x', check: allow, timeoutMs: 0 }] }, /output\[0\]\.timeoutMs/],
  [{ queue: { concurrency: 0 } }, /queue\.concurrency/],
  [{ model: { name: 'm' } }, /model\.generate/],
  [{ refusal: 7 }, /refusal/],
])('the options %j are refused by name', (options, cause) => {
  expect(() => createRails(options)).toThrow(cause)
})

test('checkTexts refuses a type that no rail has', async () => {
  const rails = createRails({ toolResult: [words()] })
  await expect(rails.checkTexts(['FORBIDDEN'])).rejects.toThrow(/no rail applies.*tool_result/)
  expect(await rails.checkTexts(['FORBIDDEN'], { type: 'tool_result' })).toMatchObject([
    { status: 'blocked' },
  ])
})

test.each([
  [{ role: 'tool', content: 'FORBIDDEN' }, user('Go on.')],
  [user('FORBIDDEN'), { role: 'tool', content: 'Found.' }],
])('check() covers the whole turn: %j, %j', async (...turn) => {
  const rails = createRails({ input: [words()], toolResult: [words()] })
  const messages = [user('Search.'), assistant(null, [toolCall({})]), ...turn]
  expect((await rails.check({ messages })).status).toBe('blocked')
})

test.each([
  { roles: 'system' },
  { roles: [] },
  { contextSize: '50' },
  { capture: true },
  { version: 2 },
])('a rail with %j is refused at construction', (field) => {
  const rail = { name: 'own', check: () => allow(), ...field }
  expect(() => createRails({ input: [rail] })).toThrow(`input[0].${Object.keys(field)[0]}`)
})
