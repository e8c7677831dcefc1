import { expect, test } from 'vitest'
import { registered, runNode, startNode } from '../support/process.ts'

const app = (body) =>
  registered(`import { allow, block, traceRail, withConversation, withRoundTrip } from 'railtrace'
    const check = (type, outcome) => traceRail({ name: 'own', type }, () => outcome)()
    ${body}`)

test('round trips are printed by conversation while the application runs', async () => {
  const running = startNode(
    app(`for (const [id, trip] of [['a', 'r1'], ['b', 'r2'], ['a', 'r3']])
      withConversation(id, () => withRoundTrip(trip, () => [check('input', allow()), check('output', trip === 'r3' ? block({ reason: 'why' }) : allow())]))
      setInterval(() => {}, 1000)`),
  )
  await running.printed(/round trip r2.*\n.*\n.*\n/)
  expect(running.output.stderr.replace(/ +[\d.]+ ms| +request\.id \w+/g, '')).toBe(`conversation a
  passed  round trip r1
    → input   own  allow
    ← output  own  allow
  BLOCKED by own  round trip r3
    → input   own  allow
    ← output  own  BLOCK  why

conversation b
  passed  round trip r2
    → input   own  allow
    ← output  own  allow

`)
})

test('control characters are shown, not obeyed', async () => {
  const { stderr } = await runNode(
    app(String.raw`check('input', block({ reason: 'a\x1b[2J\nb\u202e %s' }))`),
  )
  expect(stderr).toContain(String.raw`a\u001b[2J\u000ab\u202e %s`)
})

test.each([
  [{}, true],
  [{ NO_COLOR: '1' }, false],
])('on a terminal with %j, colour is %s', async (env, coloured) => {
  const { stderr } = await runNode(
    app(
      `Object.assign(process.stderr, { isTTY: true, hasColors: () => true }); check('input', block())`,
    ),
    env,
  )
  expect(stderr.includes('\x1b[31m')).toBe(coloured)
})

test('a round trip keeps a bounded number of rows, and the one that blocked', async () => {
  const { stderr } = await runNode(
    app(
      `withRoundTrip(() => { for (let n = 0; n < 500; n++) check('input', allow({ reason: 'n' + n })); check('output', block()) })`,
    ),
  )
  expect(stderr).toMatch(/BLOCK .*\n +and 450 more/)
})

test('round trips that never finish are printed to make room', async () => {
  const running = startNode(
    app(`for (let n = 0; n < 1001; n++) withRoundTrip('r' + n, () => new Promise(() => check('input', allow())))
      setInterval(() => {}, 1000)`),
  )
  await running.printed(/round trip r499 /)
  const printed = [...running.output.stderr.matchAll(/unfinished {2}round trip (\w+) /g)].map(
    ([, id]) => id,
  )
  expect(printed).toEqual(Array.from({ length: 500 }, (_, index) => `r${index}`))
})
