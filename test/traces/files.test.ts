import { execFileSync } from 'node:child_process'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { freePort } from '../support/listen.ts'
import { CLI, ROOT, registered, runNode, writeFiles } from '../support/process.ts'
import { sendTraffic, TRUE_COUNTS } from './traffic.ts'

let recorded
/** The lines of one run of the known traffic. */
async function record() {
  const file = join(writeFiles({}), 'traces.jsonl')
  await sendTraffic({ RAILTRACE_TRACES_FILE: file })
  return readFileSync(file, 'utf8').trimEnd().split('\n')
}
const getLines = () => (recorded ??= record())
const toFile = (text) => join(writeFiles({ 'traces.jsonl': text }), 'traces.jsonl')
const run = async (args, text) =>
  runNode([CLI, ...args], { RAILTRACE_TRACES_FILE: toFile(text ?? (await getLines()).join('\n')) })
const report = async (text, ...args) =>
  JSON.parse((await run(['report', '--json', ...args], text)).stdout)

test('a file gives the true counts', async () => {
  const counts = await report()
  expect(counts).toMatchObject(TRUE_COUNTS)
  expect(
    counts.timeline.reduce(
      ([all, blocks], { total, blocked }) => [all + total, blocks + blocked],
      [0, 0],
    ),
  ).toEqual([15, 4])
  expect((await run(['report'])).stdout).toMatch(
    /^15 round trips.*If enforced, trial \(output\) would block 1 of 4 round trips.*no output check {2}round trip half-trip/s,
  )
})

test('spans in format version 1 give the true counts', async () => {
  const text = readFileSync(join(ROOT, 'test/traces/format-1.jsonl'), 'utf8')
  expect(await report(text)).toMatchObject({ ...TRUE_COUNTS, users: [] })
})

test('spans in format version 2 give the true counts', async () => {
  const text = readFileSync(join(ROOT, 'test/traces/format-2.jsonl'), 'utf8')
  expect(await report(text)).toMatchObject(TRUE_COUNTS)
})

test('spans in format version 4 give their questions and answers', async () => {
  expect(
    await report(readFileSync(join(ROOT, 'test/traces/format-4.jsonl'), 'utf8')),
  ).toMatchObject({
    roundTrips: { total: 3, blocked: 2, modified: 1 },
    rails: [
      { name: 'tools', checked: 3, block: 0, ask: 3, approved: 1, denied: 1, stopped: 2 },
      { name: 'pii', checked: 3, transform: 3 },
    ],
  })
})

const foreign = (line) =>
  line
    .replace('"scope":{"name":"railtrace"', '"scope":{"name":"other"')
    .replace(/"spanId":"./, '"spanId":"x')
const asStrings = (line) =>
  JSON.stringify(JSON.parse(line), (key, value) => {
    if (key !== 'value' || 'stringValue' in value)
      return /Id$/.test(key) ? value.toUpperCase() : value
    return {
      stringValue: JSON.stringify(
        value.arrayValue?.values.map(({ stringValue }) => stringValue) ?? Object.values(value)[0],
      ),
    }
  })

test.each([
  [
    'any order, with repeats',
    (lines) =>
      fc
        .sample(fc.shuffledSubarray([...lines, ...lines], { minLength: 2 * lines.length }), {
          seed: 1,
          numRuns: 1,
        })[0]
        .join('\n'),
  ],
  ['a BOM, CRLF and blank lines', (lines) => `\ufeff${lines.join('\r\n\r\n')}\r\n`],
  [
    'one indented document',
    (lines) =>
      JSON.stringify(
        { resourceSpans: lines.flatMap((line) => JSON.parse(line).resourceSpans) },
        undefined,
        2,
      ),
  ],
  ['one array, as jq -sc writes it', (lines) => `[${lines}]`],
  ['an indented array', (lines) => JSON.stringify(JSON.parse(`[${lines}]`), undefined, 2)],
  [
    "other libraries' spans, and metrics",
    (lines) => [...lines, ...lines.map(foreign), '{"resourceMetrics":[]}'].join('\n'),
  ],
  ['values as strings, and IDs in upper case', (lines) => lines.map(asStrings).join('\n')],
])('%s change no count', async (_, disturb) => {
  expect(await report(disturb(await getLines()))).toEqual(await report())
})

test('several files, and standard input, add up', async () => {
  const lines = await getLines()
  const files = [lines.slice(0, 20), lines.slice(20, 40)].map((part) => toFile(part.join('\n')))
  const stdout = execFileSync(
    process.execPath,
    [CLI, 'report', '--json', '--from', ...files, '-'],
    { input: lines.slice(40).join('\n') },
  )
  expect(JSON.parse(stdout)).toMatchObject(TRUE_COUNTS)
})

test.each(['{', '{"resourceSpans":[{', '{\n  "resourceSpans": [\n    {', '[{', 'null'])(
  'the bad line %j costs only itself',
  async (bad) => {
    const lines = await getLines()
    expect(await report(lines.toSpliced(30, 0, bad).join('\n'))).toMatchObject({
      ...TRUE_COUNTS,
      warnings: [expect.stringMatching(/skipped line 31,/)],
    })
  },
)

test('a rotated .gz file is read, and one that is cut short says so', async () => {
  const bytes = gzipSync((await getLines()).join('\n'))
  const folder = writeFiles({ 'whole.gz': bytes, 'cut.GZ': bytes.subarray(0, -400) })
  expect(await report('', '--from', join(folder, 'whole.gz'))).toMatchObject(TRUE_COUNTS)
  const { roundTrips, warnings } = await report('', '--from', join(folder, 'cut.GZ'))
  expect([roundTrips.total > 0, warnings[0]]).toEqual([true, expect.stringMatching(/cut short/)])
})

test('a cut last line, and the parent that it held, are warnings', async () => {
  const lines = await getLines()
  const end = lines.findIndex((line) => line.includes('guardrails.request'))
  const { roundTrips, warnings } = await report(
    [...lines.slice(0, end), lines[end].slice(0, 200)].join('\n'),
  )
  expect([roundTrips.modified, warnings]).toEqual([
    1,
    [
      expect.stringMatching(/last line is cut/),
      expect.stringMatching(/^1 round trip has a parent span that is missing/),
    ],
  ])
})

test.each([
  [['--since', '1h'], 15],
  [['--until', '2020-01-01'], 0],
  [['--service', 'other'], 0],
])('%j leaves %i round trips', async (flags, total) => {
  expect((await report(undefined, ...flags)).roundTrips.total).toBe(total)
})

test.each([
  [['report'], 'name,verdict\n', /is not OTLP JSON/],
  [['report'], 'x'.repeat(66 * 2 ** 20), /a line of more than 64 MiB/],
  [['report', '--from', 'none.jsonl'], '', /cannot read none.jsonl: it does not exist/],
  [
    ['report', '--from', 'http://me:secret@127.0.0.1:PORT'],
    '',
    /^railtrace: cannot reach Jaeger at http:..127\.0\.0\.1:\d+: connect ECONNREFUSED/,
  ],
  [['report', '--since', '2026-02-30'], '', /--since must be an age/],
  [['report', '--since', '12/01/2026'], '', /--since must be an age/],
  [['show'], '', /show needs one/],
  [
    ['show', 'nobody', '--since', '2026-01-01'],
    undefined,
    /"nobody" was not found in .*traces.jsonl, from 2026-01-01 00:00:00Z/,
  ],
])('%j fails with one line: %#', async (args, text, message) => {
  const port = await freePort()
  const { code, stderr } = await run(
    args.map((arg) => arg.replace('PORT', port)),
    text,
  )
  expect([code, stderr.trimEnd().split('\n')]).toEqual([1, [expect.stringMatching(message)]])
})

test("show prints a conversation's turns in order, with windows folded and a broken rail told apart", async () => {
  const { stdout } = await run(['show', 'engine'])
  expect([...stdout.matchAll(/Z {2}(.*?) {2}round trip/g)].map(([, status]) => status)).toEqual([
    'modified',
    'modified',
    'BLOCKED by words',
    'FAILED in fragile',
    'passed',
    'error',
    'cancelled',
  ])
  expect(stdout.match(/trial ×\d+ +block \(monitor\) .* word: \d+\n/g)).toHaveLength(1)
  expect(stdout).toMatch(/words +BLOCK .* ms {2}banned: 1\n/)
})

test('show finds a round trip by each of its IDs', async () => {
  const show = async (id) => JSON.parse((await run(['show', id, '--json'])).stdout).roundTrips
  const [trip] = await show('blocked-trip')
  expect(trip).toMatchObject({
    status: 'blocked',
    rail: 'words',
    userId: 'u1',
    checks: [{ name: 'pii' }, { name: 'words', verdict: 'block' }],
  })
  for (const id of [trip.requestId, trip.traceId.toUpperCase(), 'u1'])
    expect(await show(id)).toContainEqual(trip)
})

test('IDs, names and reasons stay text, in the terminal and on the page', async () => {
  const file = toFile('')
  const app = registered(String.raw`import { block, traceRail, withConversation } from 'railtrace'
    withConversation('<img src=x>\u202e', traceRail({ name: '</th><script>', type: 'input' }, () => block('\x1b[2J<b onclick="x">')))`)
  await runNode(app, { RAILTRACE_TRACES_FILE: file })
  const page = `${file}.html`
  writeFileSync(page, '')
  const commands = [
    ['report'],
    ['report', '--json'],
    ['report', '--html', page],
    ['show', '<img src=x>\u202e'],
  ]
  const printed = await Promise.all(
    commands.map(async (args) => (await runNode([CLI, ...args, '--from', file])).stdout),
  )
  const html = readFileSync(page, 'utf8')
  expect(printed[3]).toContain(String.raw`\u001b[2J<b onclick="x">`)
  expect(
    [...(printed.join('') + html)].filter((character) => '\x1b\u202e'.includes(character)),
  ).toEqual([])
  expect(html).toContain('&lt;/th&gt;&lt;script&gt;')
  expect(html).not.toMatch(/<img|<script|<b onclick/)
})
