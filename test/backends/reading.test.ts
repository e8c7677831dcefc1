import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest'
import { listen } from '../support/listen.ts'
import { CLI, registered, runNode, writeFiles } from '../support/process.ts'
import { writeSampleDay } from '../support/sample-day.mjs'
import { sendTraffic, TRUE_COUNTS } from '../traces/traffic.ts'
import { launchChromium, startJaeger, startJaeger2 } from './jaeger.ts'

const WAIT = { timeout: 30_000, interval: 500 }

describe.for([
  ['Jaeger 1.31', startJaeger],
  ...(process.env.JAEGER_V2 ? [['Jaeger 2', startJaeger2]] : []),
])('%s', ([, start]) => {
  let jaeger
  beforeAll(async () => {
    jaeger = await start()
  })
  afterAll(() => jaeger.stop())
  const read = async (...args) =>
    JSON.parse((await runNode([CLI, ...args, '--json', '--from', jaeger.url])).stdout)

  test('gives the true counts, and a round trip by each of its IDs', async () => {
    await sendTraffic({
      ...jaeger.env,
      OTEL_SERVICE_NAME: 'known',
      RAILTRACE_SPAN_NAMES: 'verdict',
    })
    await vi.waitFor(
      async () => expect(await read('report', '--service', 'known')).toMatchObject(TRUE_COUNTS),
      WAIT,
    )
    const [trip] = (await read('show', 'blocked-trip')).roundTrips
    expect(trip).toMatchObject({
      rail: 'words',
      url: `${jaeger.url}/trace/${trip.traceId}`,
      checks: { length: 2 },
    })
    for (const id of [trip.requestId, trip.traceId, 'u1', 'engine'])
      expect((await read('show', id)).roundTrips).toContainEqual(trip)
    expect(await runNode([CLI, 'show', 'f'.repeat(32), '--from', jaeger.url])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/not found in Jaeger at .* from .* to /),
    })
  })

  test('gives more traces than fit a page, and pairs checks across services', async () => {
    const id = 'чат "42" & co=1'
    const checks = (type) =>
      registered(`import { allow, traceRail, withConversation, withRoundTrip } from 'railtrace'
        const check = traceRail({ name: 'own', type: '${type}' }, allow)
        for (let n = 0; n < 1200; n++) withConversation(${JSON.stringify(id)}, () => withRoundTrip('r' + n, check))`)
    for (const type of ['input', 'output'])
      await runNode(checks(type), { ...jaeger.env, OTEL_SERVICE_NAME: type })
    await vi.waitFor(async () => {
      const { roundTrips } = await read('show', id)
      expect(
        roundTrips.filter(({ checks, missing }) => checks.length === 2 && !missing),
      ).toHaveLength(1200)
    }, WAIT)
    expect((await read('report')).conversations).toContainEqual({
      id,
      roundTrips: 1200,
      blocked: 0,
    })
  })

  test('is reached through authentication with headers from a variable', async () => {
    const url = await listen(async (request, _body, response) => {
      if (request.headers.authorization !== 'Bearer k=1') return response.writeHead(401).end()
      const answer = await fetch(jaeger.url + request.url)
      response.writeHead(answer.status).end(await answer.text())
    })
    const args = [CLI, 'report', '--from', url, '--service', 'none']
    expect((await runNode(args)).stderr).toMatch(/answered 401: set RAILTRACE_JAEGER_HEADERS/)
    expect(
      (await runNode(args, { RAILTRACE_JAEGER_HEADERS: 'authorization=Bearer%20k=1' })).code,
    ).toBe(0)
  })
})

test.each([1200, 375])(
  "at a width of %i, the report's page fits, loads nothing, and opens a conversation",
  async (width) => {
    const folder = writeFiles({})
    const [file, html] = [join(folder, 'traces.jsonl'), join(folder, 'report.html')]
    await sendTraffic({ RAILTRACE_TRACES_FILE: file })
    await runNode([CLI, 'report', '--from', file, '--html', html])
    const browser = await launchChromium()
    onTestFinished(() => browser.close())
    const page = await browser.newPage({ viewport: { width, height: 800 } })
    const loaded = []
    page.on('request', (request) => loaded.push(request.url()))
    await page.goto(pathToFileURL(html).href)
    expect(await page.getByText('FAILED in fragile').isVisible()).toBe(false)
    await page.locator('summary', { hasText: 'engine' }).click()
    expect(await page.getByText('FAILED in fragile').isVisible()).toBe(true)
    expect([loaded.length, await page.evaluate('document.documentElement.scrollWidth')]).toEqual([
      1,
      width,
    ])
  },
)

test("a day's page shows when a rail's blocks rose", async () => {
  const folder = writeFiles({})
  const [file, html] = [join(folder, 'traces.jsonl'), join(folder, 'report.html')]
  writeSampleDay(file, 12_000)
  await runNode([CLI, 'report', '--from', file, '--html', html])
  const browser = await launchChromium()
  onTestFinished(() => browser.close())
  const page = await browser.newPage({ viewport: { width: 1100, height: 1060 } })
  await page.goto(pathToFileURL(html).href)
  expect(await page.locator('i:has(.peak)').first().getAttribute('title')).toMatch(
    /^2026-12-24 1[4-6]:00Z/,
  )
  await page.locator('summary').first().click()
  if (process.env.SCREENSHOTS)
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/report.png` })
})
