import { createRails, withRoundTrip } from 'railtrace'
import { expect, test, vi } from 'vitest'
import { ADDRESS, pii, saying } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { startSdk } from '../support/sdk.ts'

const VARIABLE = 'OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT'

const throwing = (make) => ({ name: 'quoting', check: ({ text }) => Promise.reject(make(text)) })

test.each([
  ['its message', (text) => new Error(`cannot read ${text}`)],
  ['lines that look like frames', (text) => new Error(`x\n    at ${text} (file.js:1:1)`)],
  [
    'a message that was changed later',
    (text) => Object.assign(new Error(`x\n    at ${text}`), { message: 'x2' }),
  ],
  ['its name', (text) => Object.assign(new Error('x'), { name: text })],
  ['a thrown string', (text) => text],
])('an error that quotes its input in %s leaks nothing', async (_, make) => {
  const sdk = startSdk()
  const { messages, log, ...result } = await createRails({ input: [throwing(make)] }).check(
    saying(`mail ${ADDRESS}`, { log: true }),
  )
  expect(result).toMatchObject({ status: 'blocked', failed: true })
  expect(log.rails[0].error).toBeDefined()
  expect(JSON.stringify(result) + (await sdk.everything())).not.toContain(ADDRESS)
})

test("an error's type and frames are recorded", async () => {
  const sdk = startSdk()
  await createRails({ input: [throwing((text) => new RangeError(text))] }).check(saying('hi'))
  expect(sdk.rails()[0].events[0].attributes).toEqual({
    'exception.type': 'RangeError',
    'exception.stacktrace': expect.stringMatching(/^ {4}at .*privacy\.test/),
  })
})

test("masked text, and a provider's error that quotes the prompt, leak nothing", async () => {
  const sdk = startSdk()
  const { model } = await startProvider(() => ({ status: 400, content: `bad prompt: ${ADDRESS}` }))
  const call = withRoundTrip(() =>
    createRails({ model, input: [pii()] }).generate(saying(`mail ${ADDRESS}`)),
  )
  await expect(call).rejects.toThrow(ADDRESS)
  expect(sdk.span('chat fake').attributes['error.type']).toBe('BadRequestError')
  expect(await sdk.everything()).not.toContain(ADDRESS)
})

test('content capture records the text and the messages, capped', async () => {
  const sdk = startSdk({ captureContent: true })
  const { model } = await startProvider()
  await createRails({ model, input: [pii()] }).generate(saying(`${ADDRESS} ${'x '.repeat(5000)}`))
  const content = sdk.rails()[0].attributes['rail.content']
  expect([content.startsWith(ADDRESS), content.length]).toEqual([true, 4099])
  const { attributes } = sdk.span('chat fake')
  expect(JSON.parse(attributes['gen_ai.input.messages'])[0].parts[0].content).toMatch(
    /^\[EMAIL\] x/,
  )
  expect(JSON.parse(attributes['gen_ai.output.messages'])).toEqual([
    { role: 'assistant', parts: [{ type: 'text', content: 'Hello.' }], finish_reason: 'stop' },
  ])
})

test.each([
  [' True ', undefined, true],
  ['SPAN_ONLY', undefined, true],
  ['span_and_event', undefined, true],
  ['EVENT_ONLY', undefined, false],
  ['NO_CONTENT', undefined, false],
  ['true', false, false],
])('the variable %j with the option %s captures: %s', async (value, captureContent, captured) => {
  vi.stubEnv(VARIABLE, value)
  const sdk = startSdk({ captureContent })
  await createRails({ input: [pii()] }).check(saying(ADDRESS))
  expect((await sdk.everything()).includes(ADDRESS)).toBe(captured)
})
