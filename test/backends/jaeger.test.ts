import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { saying } from '../support/fixtures.ts'
import { registered, runNode } from '../support/process.ts'
import { startProvider } from '../support/provider.ts'
import { CONVERSATION, distinct, ROUND_TRIP, summary } from '../support/sdk.ts'
import { startServe, WORDS_CONFIG } from '../support/serve.ts'
import { launchChromium, startJaeger } from './jaeger.ts'

let jaeger
beforeAll(async () => {
  jaeger = await startJaeger()
})
afterAll(() => jaeger.stop())

/** Runs three turns of one conversation and one of another. Returns the first's round-trip IDs. */
async function converse(service, conversation) {
  const app = registered(`import { createRails, patternRail, withConversation } from 'railtrace'
    const model = { name: 'scripted', generate: async ({ messages }) => ({ message: { role: 'assistant', content: messages[0].content } }) }
    const rails = createRails({
      model,
      input: [patternRail({ name: 'pii', patterns: { email: /\\w+@\\w+\\.\\w+/ }, mask: true })],
      output: [patternRail({ name: 'secrets', patterns: { api_key: /sk-\\w+/ } })],
    })
    const say = (id, content) => withConversation(id, () => rails.generate({ messages: [{ role: 'user', content }] }))
    const id = ${JSON.stringify(conversation)}
    const results = await Promise.all([say(id, 'mail pat@example.com the key sk-123'), say(id, 'hi'), say(id, 'bye'), say('other', 'hi')])
    console.log(JSON.stringify(results.slice(0, 3).map((result) => result.roundTripId)))`)
  const { stdout } = await runNode(app, {
    ...jaeger.env,
    OTEL_SERVICE_NAME: service,
    RAILTRACE_SPAN_NAMES: 'verdict',
  })
  await vi.waitFor(async () => expect((await jaeger.search(service, {})).flat()).toHaveLength(16), {
    timeout: 10_000,
  })
  return JSON.parse(stdout)
}

test('a round-trip ID finds exactly its two legs, and a conversation ID every turn', async () => {
  const roundTrips = await converse('search', 'c1')
  const [pair, ...others] = await jaeger.search('search', { [ROUND_TRIP]: roundTrips[0] })
  expect(others).toEqual([])
  expect(
    pair
      .filter((span) => span.attributes['rail.name'])
      .map(summary)
      .sort(),
  ).toEqual(['input pii transform', 'output secrets block!'])
  const turns = await jaeger.search('search', { [CONVERSATION]: 'c1' })
  expect(distinct(turns.flat(), ROUND_TRIP).sort()).toEqual(roundTrips.sort())
})

test.each([
  [ROUND_TRIP, 'chat-42', '1 Trace'],
  [CONVERSATION, 'чат 42 & co', '3 Traces'],
])('in the UI, a click on %s searches for it', async (key, conversation, found) => {
  const service = key === ROUND_TRIP ? 'support-bot' : 'sales-bot'
  const [roundTrip] = await converse(service, conversation)
  const [[{ traceID }]] = await jaeger.search(service, { [ROUND_TRIP]: roundTrip })
  const browser = await launchChromium()
  onTestFinished(() => browser.close())
  const page = await browser.newPage({ viewport: { width: 1440, height: 720 } })
  await page.goto(`${jaeger.url}/search?service=${service}`)
  await page.getByText('guardrails.request: blocked by secrets').waitFor()
  await page.goto(`${jaeger.url}/trace/${traceID}`)
  await page.getByText('guardrails.output secrets: block').click()
  await page.getByText('Tags').first().click()
  const link = page.locator('tr', { hasText: key }).locator('a')
  await link.waitFor()
  if (process.env.SCREENSHOTS && key === ROUND_TRIP)
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/jaeger.png` })

  const [results] = await Promise.all([page.waitForEvent('popup'), link.click()])
  expect(await results.locator('.SearchResults--headerOverview h2').innerText()).toBe(found)
  expect(await results.locator(`a[href*="${traceID}"]`).count()).toBeGreaterThan(0)
})

test('two replicas answer alternate turns of a thread, and one search finds them all', async () => {
  const { url } = await startProvider()
  const start = (name) =>
    startServe(WORDS_CONFIG, {
      ...jaeger.env,
      OPENAI_BASE_URL: url,
      OTEL_SERVICE_NAME: 'replicated',
      OTEL_RESOURCE_ATTRIBUTES: `service.instance.id=${name}`,
    })
  const replicas = await Promise.all(['a', 'b'].map(start))
  const guardrails = { thread_id: 'one-thread-two-replicas' }
  const turns = []
  for (const [turn, text] of ['hi', 'more', 'FORBIDDEN', 'bye'].entries()) {
    const { response } = await replicas[turn % 2].chat
      .create(saying(text, { guardrails }))
      .withResponse()
    turns.push(`${'ab'[turn % 2]} ${response.headers.get('x-roundtrip-id')}`)
  }
  await Promise.all(replicas.map((replica) => replica.stop()))

  await vi.waitFor(async () => {
    const traces = await jaeger.search('replicated', { [CONVERSATION]: guardrails.thread_id })
    const found = traces.map(
      ([{ attributes }]) => `${attributes['service.instance.id']} ${attributes[ROUND_TRIP]}`,
    )
    expect(found.sort()).toEqual(turns.toSorted())
  }, 10_000)
})
