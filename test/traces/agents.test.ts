/** What an operator and an auditor ask of an agent's traces. */
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { CLI, runNode, writeFiles } from '../support/process.ts'
import { DAY, writeAgentDay } from './agent-day.ts'

let traces
async function run(...args) {
  if (!traces) {
    const file = join(writeFiles({}), 'traces.jsonl')
    await writeAgentDay(file)
    traces = readFileSync(file, 'utf8')
  }
  return runNode(
    [CLI, ...args, '--from', 'traces.jsonl'],
    {},
    writeFiles({ 'traces.jsonl': traces }),
  )
}
const lines = async (...args) =>
  (await run('list', '--json', ...args)).stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))

test('a rail that stops calls by its questions comes first, and each answer counts', async () => {
  const { rails } = JSON.parse((await run('report', '--json', ...DAY)).stdout)
  expect(rails.slice(0, 3)).toMatchObject([
    { name: 'tools', block: 0, ask: 16, stopped: 16, approved: 2, denied: 2 },
    { name: 'words', block: 3, stopped: 3 },
    { name: 'fragile', error: 5, stopped: 5 },
  ])
  const { stdout } = await run('report', ...DAY)
  expect(stdout).toMatch(/^tools +tool_call +\d+ +16 .*█/m)
  expect(stdout).toContain('8 approved and 2 denied, so it was overruled in 80.0% of the answers')
})

test('a comparison names a broken rail, has both dates, and warns of a period that is hardly covered', async () => {
  const { stdout, stderr } = await run('report', ...DAY, '--compare', '--by', 'tenant')
  expect(stdout).toMatch(/^acme .* fragile \(input\): 0 → 5$/m)
  expect(stdout).toContain('2026-12-23 00:00:00Z to 2026-12-24 00:00:00Z, against 2026-12-24')
  expect(stderr).toContain('cover only 17% of the period before')
})

test('--by with two keys is an error', async () => {
  expect(await run('report', '--by', 'tenant', '--by', 'model')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--by takes one key'),
  })
})

test('--require lists the calls that a rail missed, and not those in which it had nothing to check', async () => {
  const { code, stdout } = await run('report', '--json', '--require', 'pii', '--require', 'tools')
  expect([code, JSON.parse(stdout).required]).toMatchObject([
    1,
    [
      {
        rail: 'pii',
        versions: [{ version: expect.stringMatching(/^\w{8}$/) }],
        missed: [{ conversationId: 'lost' }],
      },
      { rail: 'tools', checked: 166, missed: [] },
    ],
  ])
  expect(await run('report', '--require', 'tools')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('and missed none'),
  })
  expect((await run('report', '--require', 'pii')).stdout).toMatch(/missed 1\n.*conversation lost/)
})

test('list has each tool with its findings, and who answered a question', async () => {
  expect(
    (
      await lines('--rail', 'pii', '--since', '2026-12-24T12:00', '--until', '2026-12-24T13:00')
    ).map(({ tool, reason }) => [tool, /email/.test(reason)]),
  ).toEqual([
    ['orders', true],
    ['crm', true],
    ['billing', true],
  ])
  expect((await lines('--verdict', 'ask')).filter(({ answer }) => answer)).toMatchObject(
    Array(2).fill({ tool: 'send_email', answer: 'denied', answeredBy: 'manager-1' }),
  )
})

test("show takes a call's ID", async () => {
  expect((await run('show', 'q23')).stdout).toMatch(/send_email ×4 +approved .* by manager-1/)
})

test('show puts the events of a long run first, with their tools, and folds the rest', async () => {
  const { stdout } = await run('show', 'long')
  expect(stdout.split('\n').slice(1, 6)).toEqual([
    expect.stringMatching(/turn 72: pii transform .*\[crm].*\[billing]/),
    expect.stringMatching(/turn 119: pii transform .*\[orders]/),
    expect.stringMatching(/turn 133: words BLOCK/),
    '',
    '  turns 1 to 71: nothing new',
  ])
  expect(stdout.match(/round trip/g)).toHaveLength(3)
})
