import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest'
import { listen } from '../support/listen.ts'
import { CLI, registered, runNode, writeFiles } from '../support/process.ts'
import { sendTraffic, TRUE_COUNTS } from '../traces/traffic.ts'
import { expectTuningTruth, sendTuningTraffic } from '../traces/tuning.ts'
import { launchChromium, startJaeger, startJaeger2 } from './jaeger.ts'

const WAIT = { timeout: 30_000, interval: 500 }

describe.for([
  ['Jaeger 1.31', startJaeger],
  ['Jaeger 2.12', startJaeger2],
])('%s', ([, start]) => {
  let jaeger
  beforeAll(async () => {
    jaeger = await start()
  }, 1_200_000)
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

  test('a page from a file and Jaeger links only to what Jaeger has', async () => {
    const folder = writeFiles({})
    const blocking = (name) =>
      registered(`import { block, traceRail } from 'railtrace'
        traceRail({ name: '${name}', type: 'input' }, block)()`)
    const service = { OTEL_SERVICE_NAME: 'mixed' }
    await runNode(blocking('in-file'), {
      ...service,
      RAILTRACE_TRACES_FILE: join(folder, 'traces'),
    })
    await runNode(blocking('in-jaeger'), { ...service, ...jaeger.env })
    const flags = [
      '--service',
      'mixed',
      '--from',
      'traces',
      '--from',
      jaeger.url,
      '--html',
      'page.html',
    ]
    const browser = await launchChromium()
    onTestFinished(() => browser.close())
    const page = await browser.newPage()
    await vi.waitFor(async () => {
      await runNode([CLI, 'report', ...flags], {}, folder)
      await page.goto(pathToFileURL(join(folder, 'page.html')).href)
      expect(await page.locator('.turn').count()).toBe(2)
    }, WAIT)
    expect(await page.locator('.turn:has(a) > b').allInnerTexts()).toEqual(['BLOCKED by in-jaeger'])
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
    const { roundTrips, rails } = await read('report', '--service', 'output')
    expect([roundTrips.unpaired, rails.map(({ checked }) => checked)]).toEqual([0, [1200, 1200]])
  })

  test('list, report and replay match the truth', async () => {
    const traffic = await sendTuningTraffic({ ...jaeger.env, OTEL_SERVICE_NAME: 'tuning' })
    await vi.waitFor(
      async () => expect((await read('report', '--service', 'tuning')).roundTrips.total).toBe(7),
      WAIT,
    )
    await expectTuningTruth(traffic, ['--from', jaeger.url, '--service', 'tuning'])
  })

  // The build of Jaeger 2 has no UI.
  test.runIf(start === startJaeger)('a round trip on the page links to its trace', async () => {
    const html = join(writeFiles({}), 'report.html')
    await runNode([CLI, 'report', '--from', jaeger.url, '--service', 'tuning', '--html', html])
    const browser = await launchChromium()
    onTestFinished(() => browser.close())
    const page = await browser.newPage()
    await page.goto(pathToFileURL(html).href)
    await page.locator('summary').first().click()
    await page.locator('.turn a').first().click()
    await page.getByText('guardrails.input trial').first().waitFor()
    expect(page.url()).toMatch(`${jaeger.url}/trace/`)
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
