import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { expect, onTestFinished, test } from 'vitest'
import { CLI, registered, runNode, writeFiles } from '../support/process.ts'
import { writeSampleDay } from '../support/sample-day.mjs'
import { DAY, writeAgentDay } from '../traces/agent-day.ts'
import { sendTraffic } from '../traces/traffic.ts'
import { LONG_NAME, TODAY, writeTwoDays } from '../traces/two-days.ts'
import { launchChromium } from './jaeger.ts'

/** `record` writes the traces file. */
async function openPage(record, width, flags = []) {
  const folder = writeFiles({})
  await record(join(folder, 'traces.jsonl'))
  await runNode(
    [CLI, 'report', '--from', 'traces.jsonl', '--html', 'report.html', ...flags],
    {},
    folder,
  )
  const browser = await launchChromium()
  onTestFinished(() => browser.close())
  const page = await browser.newPage({ viewport: { width, height: 1100 } })
  const loaded = []
  page.on('request', (request) => loaded.push(request.url()))
  await page.goto(pathToFileURL(join(folder, 'report.html')).href)
  return { page, loaded }
}

const known = (file) => sendTraffic({ RAILTRACE_TRACES_FILE: file })
const running = (source) => (file) =>
  runNode(
    registered(`import { allow, block, createRails, transform, traceRail, withConversation, withRoundTrip } from 'railtrace'
      const say = (rails, content) => rails.check({ messages: [{ role: 'user', content }] })
      ${source}`),
    { RAILTRACE_TRACES_FILE: file },
  )

test.each([1200, 375])(
  'at a width of %i, the page fits, loads nothing, and says what happened',
  async (width) => {
    const flags = ['--by', 'model', '--since', '1h', '--compare', '--where', 'user=u1']
    const { page, loaded } = await openPage(known, width, flags)
    expect(await page.getByText('FAILED in fragile').isVisible()).toBe(false)
    await page.locator('summary', { hasText: 'engine' }).click()
    expect(await page.getByText('FAILED in fragile').isVisible()).toBe(true)
    expect([loaded.length, await page.evaluate('document.documentElement.scrollWidth')]).toEqual([
      1,
      width,
    ])

    expect(await page.locator('header').innerText()).toMatch(
      /traces\.jsonl, where user=u1, from 20.* to 20/,
    )
    const text = await page.locator('main').innerText()
    for (const said of [
      /broke 1 time with RailOutcomeError, at 20/,
      /would block 1\b/,
      /By model/,
      /Against the period before/,
    ])
      expect(text).toMatch(said)
    const heights = await page
      .locator('.timeline .errors')
      .evaluateAll((bars) => bars.map((bar) => bar.offsetHeight))
    expect(Math.max(...heights)).toBeGreaterThan(10)
    const names = await page
      .locator('tbody th > bdi')
      .evaluateAll((all) => all.map((name) => name.getClientRects().length))
    expect(new Set(names)).toEqual(new Set([1]))
  },
)

test("a monitor's errors and rewrites are counted, gaps are marked, and an ID reorders nothing", async () => {
  const { page } = await openPage(
    running(`const rails = createRails({ input: [
        { name: 'last', check: ({ text }) => (text === 'last' ? block() : allow()) },
        { name: 'trial', mode: 'monitor', rewrites: true, check: ({ text }) => text === 'hi' && transform('') },
      ] })
      await withConversation('שיחה 12', async () => {
        for (let turn = 0; turn < 60; turn++) await say(rails, 'hi')
        await say(rails, 'last')
      })
      for (let n = 0; n < 105; n++) withRoundTrip(traceRail({ name: 'own', type: n ? 'input' : 'output' }, allow))`),
    1200,
  )
  await page.locator('summary').click()
  const text = await page.locator('main').innerText()
  for (const said of [
    /It would rewrite 60 round trips\. It had 1 error/,
    /BLOCKED by last turn 61.*and 11 more: railtrace show/s,
    /and 94 more: railtrace report --json/,
  ])
    expect(text).toMatch(said)
  expect(await page.locator('summary bdi').innerText()).toBe('שיחה 12')
})

test.each([1100, 375])(
  "at a width of %i, a day's page has readable hours, and its bars print",
  async (width) => {
    const { page } = await openPage((file) => writeSampleDay(file, 12_000), width)
    expect(await page.locator('i:has(.peak)').first().getAttribute('title')).toMatch(
      /^2026-12-24 1[4-6]:00Z/,
    )
    const labels = await page
      .locator('time:visible')
      .evaluateAll((all) =>
        all.map((time) => [time.textContent, time.getBoundingClientRect().toJSON()]),
      )
    expect(labels.map(([text]) => text.slice(0, 5))).toEqual(
      expect.arrayContaining(['00:00', '06:00', '12:00', '18:00']),
    )
    expect(labels.slice(1).every(([, box], at) => box.left >= labels[at][1].right)).toBe(true)
    await page.locator('summary').first().click()
    if (process.env.SCREENSHOTS && width > 1000)
      await page.screenshot({
        path: `${process.env.SCREENSHOTS}/report.png`,
        fullPage: true,
        clip: { x: 0, y: 0, width, height: 1480 },
      })
    // A sheet of A4, from a browser in dark mode.
    await page.setViewportSize({ width: 790, height: 1100 })
    await page.emulateMedia({ media: 'print', colorScheme: 'dark' })
    const printed = await page.locator('.card:has(table)').evaluate((card) => ({
      overflow: card.scrollWidth - card.clientWidth,
      ink: getComputedStyle(card).color,
    }))
    expect(printed).toEqual({ overflow: 0, ink: 'rgb(28, 34, 48)' })
    expect(
      await page
        .locator('.timeline u')
        .first()
        .evaluate((bar) => getComputedStyle(bar).webkitPrintColorAdjust),
    ).toBe('exact')
  },
)

test.each([1200, 768, 375])(
  "at a width of %i, the page answers an operator's questions",
  async (width) => {
    const { page } = await openPage(writeTwoDays, width, [...TODAY, '--compare', '--by', 'tenant'])
    const section = (name) => page.locator('section', { has: page.getByRole('heading', { name }) })
    const rail = (name) => section(/^Rails/).locator('tr', { hasText: name })
    const coloursOf = (bars) =>
      bars.evaluateAll((all) => [
        ...new Set(
          all
            .filter((bar) => bar.offsetHeight > 0)
            .map((bar) => getComputedStyle(bar).backgroundColor),
        ),
      ])
    const overflows = await page
      .locator('html, .card')
      .evaluateAll((all) => all.filter((each) => each.scrollWidth > each.clientWidth).length)
    expect(overflows).toBe(0)

    expect(await section('By tenant').locator('tbody tr').first().innerText()).toMatch(
      new RegExp(`^acme.*7 \\(2.8%\\) →\\s+92 \\(27.7%\\).*${LONG_NAME} \\(input\\): 0 → 80`, 's'),
    )
    expect(
      await section(/^Rails/)
        .locator('tbody th > bdi')
        .allInnerTexts(),
    ).toEqual([LONG_NAME, 'injection', 'trial', 'judge', 'service', 'secrets'])
    const [[blocks], [errors], [would]] = await Promise.all(
      ['injection', 'judge', 'trial'].map((name) => coloursOf(rail(name).locator('.trend u'))),
    )
    expect(new Set([blocks, errors, would]).size).toBe(3)
    const hour = (at) => coloursOf(page.locator('.timeline i').nth(at).locator('u'))
    expect([await hour(4), await hour(15)]).toEqual([[errors], [blocks]])
    expect(await rail('judge').innerText()).toContain('04:00–05:00, 20:00–21:00')
    expect(await rail('injection').getByRole('img').getAttribute('aria-label')).toBe(
      '2026-12-24 03:00Z: blocked 12; 2026-12-24 09:00Z: blocked 54',
    )
    expect(await page.locator('.figures').innerText()).toMatch(/28\s+let through unchecked/)
    expect(await section('no conversation').innerText()).toMatch(
      /BLOCKED by injection .* trip-\d+.*override/s,
    )
    expect(await section('one direction').innerText()).toMatch(
      /1 round trip with no input check.*the-one.*400 round trips with no output check/s,
    )
    const copied = await page.locator('summary code', { hasText: 'spaces' }).evaluate((code) => {
      getSelection().selectAllChildren(code)
      return String(getSelection())
    })
    expect(copied).toBe('two  spaces')
  },
)

test('with --by alone, a long name wraps at 768 px', async () => {
  const { page } = await openPage(writeTwoDays, 768, [...TODAY, '--by', 'tenant'])
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(768)
})

test.each([1200, 320])("at a width of %i, an agent's events can be found", async (width) => {
  const flags = [...DAY, '--compare', '--by', 'tenant', '--require', 'pii']
  const { page } = await openPage(writeAgentDay, width, flags)
  const section = (title) =>
    page.locator('section', { has: page.locator('h2', { hasText: title }) })
  const rows = await section(/^Rails/)
    .locator('tbody tr')
    .allInnerTexts()
  expect(rows.slice(0, 3)).toEqual([
    expect.stringMatching(/^tools.*\b16\b.*per 1 h$/s),
    expect.stringMatching(/^words.*most at .*19:00/s),
    expect.stringMatching(/^fragile.*most at 04:00/s),
  ])
  expect(await page.locator('main').innerText()).toMatch(
    /cover only 17%.*missed 1.*80\.0% of the answers.*fragile \(input\): 0 → 5.*2026-12-23 00:00:00Z to.*and 8 more/s,
  )
  const question = section('Questions').locator('details', { hasText: 'approved' }).first()
  await question.locator('summary').click()
  expect(await question.innerText()).toMatch(/came from read_page.*in turn 1.*by manager-1/s)

  const samples = section('one direction').locator('.sample')
  expect(await samples.allInnerTexts()).toEqual(
    Array(10).fill(expect.stringMatching(/^2026-12-24 /)),
  )
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(width)

  const { page: noon } = await openPage(writeAgentDay, width, [
    '--since',
    '2026-12-24T12:00',
    '--until',
    '2026-12-24T13:00',
  ])
  await noon.locator('summary', { hasText: 'long' }).click()
  expect(await noon.locator('.events li').allInnerTexts()).toEqual([
    expect.stringMatching(/^turn 72: .*crm.*billing/),
    expect.stringMatching(/^turn 119: .*orders/),
    expect.stringMatching(/^turn 133: words BLOCK/),
  ])
  expect([await noon.locator('.turn').count(), await noon.locator('.gap').count()]).toEqual([3, 4])
})
