import { allow } from 'railtrace'
import { expect, test, vi } from 'vitest'
import { ADDRESS, gate, saying, user } from '../support/fixtures.ts'
import { startServer, THREAD } from './serve-handler.ts'

const asking = (fields) => saying(ADDRESS, fields)
const thread = (thread_id) => asking({ guardrails: { thread_id } })
const huge = () => JSON.stringify(saying('x'.repeat(20 * 2 ** 20)))

test.each([
  [400, /not valid JSON/, () => `{"messages": ${ADDRESS}`],
  [400, /UTF-8/, () => Buffer.from(JSON.stringify(saying('café')), 'latin1')],
  [400, /audio/, () => asking({ modalities: ['text', 'audio'] })],
  [413, /20 MiB/, huge],
  [413, /20 MiB/, () => new Blob([huge()]).stream()],
  [413, /values/, () => asking({ x: Array(300_000).fill(0) })],
  [415, /application\/json/, asking, { 'content-type': 'text/plain' }],
  [415, /UTF-8/, asking, { 'content-type': 'application/json; charset=utf-16' }],
  [422, /deeper than 64/, () => `{"x":${'['.repeat(100_000)}`],
  [422, /^messages\[0\]\.role/, () => ({ messages: [{ role: ADDRESS }] })],
  [422, /at most 10000 messages/, () => ({ messages: Array(10_001).fill(user('hi')) })],
  [422, /^n: /, () => asking({ n: '2' })],
  [422, /thread_id: must be at least 16/, () => thread(ADDRESS)],
  [422, /thread_id: must be at most 255/, () => thread('x'.repeat(256))],
  [422, /thread_id: must not hold a control/, () => thread(`${THREAD}\n${ADDRESS}`)],
  [
    422,
    /no keys but thread_id, log/,
    () => asking({ guardrails: { rail_types: ['output'], [ADDRESS]: 1 } }),
  ],
])('%i %s, and the server carries on', async (status, message, body, headers) => {
  const { post, upstream } = await startServer()
  const response = await post(body(), headers)
  const { error } = await response.json()
  expect([response.status, error.message]).toEqual([status, expect.stringMatching(message)])
  expect(JSON.stringify(error)).not.toContain(ADDRESS)
  expect(upstream).toEqual([])
  await vi.waitFor(async () => expect((await post(saying('hi'))).status).toBe(200))
})

test('brackets in text, a byte order mark and any letter case in the type are fine', async () => {
  const { post } = await startServer()
  const body = `\ufeff${JSON.stringify(saying(`\\"${'[{'.repeat(100)}`))}`
  expect((await post(body, { 'content-type': 'Application/JSON; charset=UTF-8' })).status).toBe(200)
})

test('a key guards every route but /healthz', async () => {
  const { url, post } = await startServer({ apiKey: 'k#1' })
  const statuses = ['', 'Bearer k', 'Basic k#1', 'bearer k#1'].map(
    async (authorization) => (await post(saying('hi'), { authorization })).status,
  )
  expect(await Promise.all(statuses)).toEqual([401, 401, 401, 200])
  expect((await fetch(`${url}/healthz`)).status).toBe(200)
})

test('a wrong route or method, or rails with no model, say so', async () => {
  const { url, post } = await startServer({ rails: { model: undefined } })
  const responses = [
    await fetch(`${url}/v2`),
    await fetch(`${url}/v1/checks`),
    await post(saying('hi')),
  ]
  expect(responses.map(({ status }) => status)).toEqual([404, 405, 404])
  expect((await responses[2].json()).error.message).toMatch(/no model/)
})

test.each([false, true])(
  "the provider's faults keep their status, not their words (stream: %s)",
  async (stream) => {
    const script = ({ messages }) => ({
      status: Number(messages[0].content),
      content: ADDRESS,
      headers: { 'retry-after': '7' },
    })
    const { post } = await startServer({ script })
    for (const [theirs, ours] of [
      [400, 400],
      [429, 429],
      [500, 502],
    ]) {
      const response = await post(saying(String(theirs), { stream }))
      expect([response.status, response.headers.get('retry-after')]).toEqual([ours, '7'])
      expect(response.headers.get('x-request-id')).toMatch(/^[\da-f]{16}$/)
      expect(await response.text()).not.toContain(ADDRESS)
    }
  },
)

test.each([false, true])(
  'a busy server answers 503, and finishes what it accepted (stream: %s)',
  async (stream) => {
    const { opened, open } = gate()
    const check = vi.fn(() => opened)
    const { post } = await startServer({
      script: () => 'Done.',
      rails: { input: [{ name: 'slow', check }], queue: { concurrency: 1, maxWaiting: 0 } },
    })
    const accepted = post(saying('hi', { stream }))
    await vi.waitFor(() => expect(check).toHaveBeenCalled())
    const refused = await post(saying('hi', { stream }))
    expect([refused.status, refused.headers.get('retry-after')]).toEqual([503, '1'])
    open(allow())
    expect(await (await accepted).text()).toContain('Done')
  },
)
