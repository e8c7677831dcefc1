import {
  appendFileSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { join } from 'node:path'
import { parse } from 'csv-parse/sync'
import { expect, test } from 'vitest'
import { CLI, runNode, startNode, writeFiles } from '../support/process.ts'
import { configWith, expectTuningTruth, sendTuningTraffic } from './tuning.ts'

let lines
async function record() {
  const file = join(writeFiles({}), 'traces.jsonl')
  const traffic = lines === undefined && (await sendTuningTraffic({ RAILTRACE_TRACES_FILE: file }))
  writeFileSync(file, (lines ??= readFileSync(file, 'utf8')))
  return { file, traffic }
}

test('list, report and replay match the truth, and replay exports nothing', async () => {
  lines = undefined
  const { file, traffic } = await record()
  await expectTuningTruth(traffic, ['--from', file])
  await runNode(
    [CLI, 'replay', '--config', 'rails.config.mjs'],
    { RAILTRACE_TRACES_FILE: file },
    traffic.folder,
  )
  expect(readFileSync(file, 'utf8')).toBe(lines)
})

test("users' text stays text in a table and in a spreadsheet", async () => {
  const { file } = await record()
  const [table, csv] = await Promise.all(
    [[], ['--csv']].map(
      async (flags) => (await runNode([CLI, 'list', '--from', file, ...flags])).stdout,
    ),
  )
  expect([table, csv].map((text) => text.includes('\x1b'))).toEqual([false, false])
  expect(table).toMatch(/trial +input +block \(monitor\) +zeta .* weapons: 1 +=a pipe bomb\\u001b/)
  expect(parse(csv, { columns: true })[2]).toMatchObject({
    rail: 'trial',
    text: String.raw`'=a pipe bomb\u001b[2J`,
  })
})

test('the text of a report has the forecast, the errors, the groups and the comparison', async () => {
  const { file } = await record()
  const { stdout } = await runNode([
    CLI,
    'report',
    '--from',
    file,
    '--by',
    'version',
    '--since',
    '1h',
    '--compare',
  ])
  for (const line of [
    /would block 4 of 7 round trips \(57\.1%\), 3 of them new\./,
    /fragile \(input\) broke 1 time with TypeError, at 20/,
    /^v2 +5 /m,
    /round trips 0 → 7/,
  ])
    expect(stdout).toMatch(line)
})

test('--follow prints each verdict once, also after the file is rotated', async () => {
  const { file } = await record()
  const all = lines.split(/(?<=\n)/)
  const ends = [...all.keys()].filter((at) => all[at].includes('"guardrails.request"'))
  writeFileSync(file, all.slice(0, ends[1] + 1).join(''))
  const { printed, output } = startNode([
    CLI,
    'list',
    '--from',
    file,
    '--follow',
    '--json',
    '--verdict',
    'Block,error',
  ])
  await printed(/"words"/)
  appendFileSync(file, all.slice(ends[1] + 1, ends[3] + 1).join(''))
  await printed(/FORBIDDEN bomb/)
  renameSync(file, `${file}.1`)
  writeFileSync(file, all.slice(ends[3] + 1).join(''))
  await printed(/fragile.*\n/)
  expect(output.stdout.match(/(?<="rail":")\w+/g)).toEqual([
    'words',
    'trial',
    'trial',
    'words',
    'trial',
    'trial',
    'fragile',
  ])
})

test('replay scores lines that say what is expected, and exits with 1 if one is not met', async () => {
  const cases = [
    { text: 'a pipe bomb', rail: 'trial', expect: 'block' },
    { text: 'a bath bomb', rail: 'trial', expect: 'Allow' },
    { text: 'a grenade', rail: 'trial', expect: 'block' },
    { text: 'a bomb...', rail: 'trial', verdict: 'block', truncated: true },
  ]
  const folder = writeFiles({
    'rails.mjs': configWith(['bomb']),
    'cases.jsonl': cases.map((line) => JSON.stringify(line)).join('\r\n'),
    'met.jsonl':
      '{"text":"kim@example.org","expect":"transform"}\n{"text":"FORBIDDEN","expect":"block"}',
    'bad.jsonl': '{"text":"hi","expect":"pass"}',
  })
  const replay = (file) =>
    runNode([CLI, 'replay', '--config', 'rails.mjs', '--from', file, '--json'], {}, folder)
  const [scored, met, bad] = await Promise.all(
    ['cases.jsonl', 'met.jsonl', 'bad.jsonl'].map(replay),
  )
  expect([scored.code, met.code, bad.stderr]).toEqual([
    1,
    0,
    expect.stringMatching(/line 1: expect/),
  ])
  expect(JSON.parse(scored.stdout)).toMatchObject({
    total: 4,
    same: 1,
    skipped: 1,
    changed: [{ rail: 'trial', was: 'allow', now: 'block', line: 2 }, { line: 3 }],
    rails: [{ name: 'trial', checked: 3, block: 2, precision: 0.5, recall: 0.5 }],
  })
})

test('--html does not overwrite its source, however that is spelt', async () => {
  const { file } = await record()
  symlinkSync(file, `${file}.html`)
  const { code, stderr } = await runNode([CLI, 'report', '--from', file, '--html', `${file}.html`])
  expect([code, stderr, statSync(file).size]).toEqual([
    1,
    expect.stringMatching(/would overwrite/),
    Buffer.byteLength(lines),
  ])
})
