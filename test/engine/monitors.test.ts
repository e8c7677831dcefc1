import { allow, block, createRails } from 'railtrace'
import { describe, expect, test, vi } from 'vitest'
import {
  ADDRESS,
  drain,
  everyType,
  gate,
  LONG,
  pieces,
  pii,
  REFUSAL,
  saying,
  user,
  words,
} from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { startSdk } from '../support/sdk.ts'
import { OPENAI_PATHS, PATHS } from '../traffic/paths.ts'

const monitor = (check, more) => ({ name: 'trial', mode: 'monitor', check, ...more })

describe.each(PATHS)('through %s', (_, start) => {
  test.each(['input', 'output'])(
    'an %s monitor sees a text that another rail blocks',
    async (type) => {
      const seen = []
      const spy = monitor(({ text }) => seen.push(text) && allow())
      const { ask } = await start(
        { [type]: [pii(), words(), spy] },
        ({ messages }) => messages[0].content,
      )
      await ask([user('hello')])
      expect((await ask([user(`FORBIDDEN ${ADDRESS}`)])).content).toBe(REFUSAL)
      expect(seen).toEqual(['hello', 'FORBIDDEN [EMAIL]'])
    },
  )

  test('no reply waits for a monitor, and its late verdict counts once', async () => {
    const sdk = startSdk()
    const { opened, open } = gate()
    const { ask } = await start(everyType(monitor(() => opened)), () => LONG)
    expect([(await ask([user('hi')])).content, sdk.rails()]).toEqual([LONG, []])
    open(block())
    await vi.waitFor(() => expect(sdk.open.size).toBe(0))
    await vi.waitFor(() =>
      expect(sdk.events.map(({ attributes }) => attributes['rail.type'])).toEqual([
        'input',
        'output',
      ]),
    )
  })
})

test.each(OPENAI_PATHS)(
  'through %s, a monitor refuses nothing that rails cannot read',
  async (_, start) => {
    const sdk = startSdk()
    const { ask } = await start({ input: [monitor(allow)] })
    for (const part of [
      { type: 'tool_result', content: 'x' },
      { type: 'file', file: { file_id: 'f1', filename: 'notes.txt' } },
    ])
      expect((await ask([user([part])])).content).toBe('Hello.')
    expect(sdk.verdicts()).toEqual(Array(2).fill('input trial error'))
  },
)

test('a monitor holds no text back', async () => {
  async function* source() {
    yield 'Hello there, '
    await gate().opened
  }
  const stream = createRails({ output: [monitor(allow)] }).stream(
    saying('hi', { source: source() }),
  )
  expect((await stream.next()).value.text).toBe('Hello there, ')
  await stream.return()
})

test('log: true and close() wait for monitors', async () => {
  const sdk = startSdk()
  const slow = monitor(() => new Promise((resolve) => setTimeout(resolve, 20, block())))
  const rails = createRails({ model: (await startProvider()).model, output: [slow] })
  const { log } = await rails.generate(saying('hi', { log: true }))
  expect(log.rails).toMatchObject([{ flow: 'trial', isSafe: false }])
  await drain(rails.stream(saying('hi', { source: pieces('Hi.') })))
  await rails.close()
  expect(sdk.verdicts()).toEqual(Array(2).fill('output trial block'))
})

test('past 1,000 checks in flight, a monitor is skipped, counted and reported', async () => {
  const sdk = startSdk()
  const printed = vi.spyOn(console, 'error').mockImplementation(() => {})
  const { opened, open } = gate()
  const check = vi.fn(() => opened)
  const rails = createRails({ input: [monitor(check)] })
  for (let count = 0; count < 1005; count++) await rails.check(saying('hi'))
  open(allow())
  await rails.close()
  const [{ value }] = await sdk.metric('guardrails.monitor.skipped')
  expect([check.mock.calls.length, value, printed.mock.calls]).toEqual([
    1000,
    5,
    [[expect.stringMatching(/"trial" has 1000/)]],
  ])
})
