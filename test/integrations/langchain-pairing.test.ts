import { Command } from '@langchain/langgraph'
import { UndiciInstrumentation } from '@opentelemetry/instrumentation-undici'
import { humanInTheLoopMiddleware, summarizationMiddleware } from 'langchain'
import { createRails, getRoundTripId, withConversation, withRoundTrip } from 'railtrace'
import { railsMiddleware } from 'railtrace/langchain'
import { expect, onTestFinished, test } from 'vitest'
import { ADDRESS, pii, RAW, saying, words } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { CONVERSATION, distinct, pairs, ROUND_TRIP, startSdk } from '../support/sdk.ts'
import { chatModel, startAgent } from './agent.ts'

const everyLeg = () =>
  createRails({ input: [words()], output: [words()], toolCall: [words()], toolResult: [words()] })
const PAIR = ['input words allow', 'output words allow']
const TOOL_TURN = [
  ['input words allow', 'tool_call words allow', 'tool_result words allow'],
  ['output words allow'],
]

test.each([
  ['one middleware', () => [railsMiddleware(everyLeg())]],
  [
    'input round output',
    () => ['input', 'output'].map((leg) => railsMiddleware(everyLeg(), { legs: [leg] })),
  ],
  [
    'output round input',
    () => ['output', 'input'].map((leg) => railsMiddleware(everyLeg(), { legs: [leg] })),
  ],
])('with %s, each model call has one round trip and one request span', async (_, middleware) => {
  const sdk = startSdk()
  const { ask, lastSent } = await startAgent(middleware())
  await ask('search cats')
  await ask('say FORB_IDDEN')
  await ask('FORBIDDEN')
  await ask('hi')
  expect(pairs(sdk.rails())).toEqual([
    ...TOOL_TURN,
    ['input words allow', 'output words block!'],
    ['input words block!'],
    PAIR,
  ])
  const requests = sdk.named('guardrails.request')
  expect(distinct(requests, ROUND_TRIP)).toEqual(distinct(sdk.rails(), ROUND_TRIP))
  expect(requests.map((span) => span.attributes['guardrails.status'])).toEqual([
    'passed',
    'passed',
    'blocked',
    'blocked',
    'passed',
  ])
  expect(distinct(sdk.spans, CONVERSATION)).toEqual(['t1'])
  expect(distinct(sdk.rails().slice(1, 3), 'gen_ai.tool.call.id')).toEqual(['call-1'])
  expect(lastSent()).not.toContain('FORBIDDEN')
})

test('output-only alone opens its own round trip, and writes nothing to the state', async () => {
  const sdk = startSdk()
  const { ask, saved } = await startAgent([railsMiddleware(everyLeg(), { legs: ['output'] })])
  await ask('search FORBIDDEN_not')
  expect(pairs(sdk.rails())).toEqual([['tool_call words allow'], ['output words allow']])
  expect(saved()).not.toContain('railtrace')
})

test('the IDs that the application set win, and the provider gets neither', async () => {
  const sdk = startSdk()
  const undici = new UndiciInstrumentation()
  onTestFinished(() => undici.disable())
  const { ask, requests } = await startAgent([railsMiddleware(everyLeg())])
  await withConversation('app-chat', () => withRoundTrip('app-trip', () => ask('search cats')))
  expect([distinct(sdk.spans, CONVERSATION), distinct(sdk.spans, ROUND_TRIP)]).toEqual([
    ['app-chat'],
    ['app-trip'],
  ])
  expect(requests[0].headers.traceparent).toBeDefined()
  expect(JSON.stringify(requests)).not.toMatch(/app-chat|app-trip/)
})

test.each([
  [undefined, undefined],
  [42, '42'],
  [' padded\n', undefined],
])('the thread %j is the conversation %j', async (thread_id, expected) => {
  const sdk = startSdk()
  const { agent } = await startAgent([railsMiddleware(everyLeg())], { checkpointer: undefined })
  await agent.invoke(saying('hi'), { configurable: { thread_id } })
  expect([pairs(sdk.rails()), distinct(sdk.spans, CONVERSATION)]).toEqual([[PAIR], [expected]])
})

test('a sub-agent has its own round trip in the same conversation, also with one slot', async () => {
  const sdk = startSdk()
  const rails = createRails({ input: [words()], output: [words()], queue: { concurrency: 1 } })
  const helper = await startAgent([railsMiddleware(rails)])
  let inTool
  const search = async () => {
    inTool = getRoundTripId()
    return (await helper.ask('hi', 'other')).messages.at(-1).content
  }
  await (await startAgent([railsMiddleware(rails)], { search })).ask('search cats')
  expect(pairs(sdk.rails())).toEqual([['input words allow'], PAIR, ['output words allow']])
  expect([inTool, distinct(sdk.spans, CONVERSATION)]).toEqual([
    sdk.rails()[0].attributes[ROUND_TRIP],
    ['t1'],
  ])
})

test('50 concurrent threads keep their IDs apart', async () => {
  const sdk = startSdk()
  const { ask } = await startAgent([railsMiddleware(everyLeg())])
  const threads = Array.from({ length: 50 }, (_, index) => `t${index}`)
  await Promise.all(threads.map((thread) => ask('search cats', thread)))
  for (const thread of threads) {
    expect(pairs(sdk.rails().filter((span) => span.attributes[CONVERSATION] === thread))).toEqual(
      TOOL_TURN,
    )
  }
  expect(distinct(sdk.spans, ROUND_TRIP)).toHaveLength(100)
})

test('pairs hold while summarization trims the history', async () => {
  const sdk = startSdk()
  const summarizer = await startProvider(() => 'A summary.')
  const summarize = summarizationMiddleware({
    model: chatModel(summarizer.url),
    trigger: { messages: 4 },
    keep: { messages: 2 },
  })
  const { ask } = await startAgent([summarize, railsMiddleware(everyLeg())])
  for (let turn = 0; turn < 6; turn++) await ask('hi')
  expect(summarizer.requests.length).toBeGreaterThan(1)
  // A summary is an earlier text that the rail has not seen, so it adds a check.
  expect(pairs(sdk.rails()).map((checks) => [...new Set(checks)])).toEqual(Array(6).fill(PAIR))
})

const edit = (q) => ({ type: 'edit', editedAction: { name: 'search', args: { q } } })

test.each([
  [
    { type: 'approve' },
    ['cats'],
    ['tool_call pii allow', 'tool_call words allow', 'tool_result words allow'],
  ],
  [
    edit(ADDRESS),
    ['[EMAIL]'],
    ['tool_call pii transform', 'tool_call words allow', 'tool_result words allow'],
  ],
  [edit('FORBIDDEN'), [], ['tool_call pii allow', 'tool_call words block!']],
])(
  "after %j, the tool's checks keep their round trip, also in another replica",
  async (decision, ran, checks) => {
    const sdk = startSdk()
    const middleware = () => [
      humanInTheLoopMiddleware({ interruptOn: { search: true } }),
      railsMiddleware(createRails({ toolCall: [pii(), words()], toolResult: [words()] })),
    ]
    const { ask, build, on, searched, lastSent } = await startAgent(middleware())
    expect(await ask('search cats')).toHaveProperty('__interrupt__')
    await build(middleware()).invoke(new Command({ resume: { decisions: [decision] } }), on())
    expect(searched).toEqual(ran)
    expect(pairs(sdk.rails())).toEqual([
      ['tool_call pii allow', 'tool_call words allow', ...checks],
    ])
    expect(sdk.named('guardrails.request')).toHaveLength(2)
    expect(lastSent()).not.toMatch(RAW)
  },
)
