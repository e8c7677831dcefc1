/** The two files are as railtrace 0.3 wrote them: its traces, and the lines of its `list --json`. */
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { CLI, ROOT, runNode, writeFiles } from '../support/process.ts'

const TRACES = join(ROOT, 'test/traces/format-3.jsonl')
const CASES = join(ROOT, 'test/traces/format-3-cases.jsonl')
const CONFIG = `
  import { createRails, patternRail } from 'railtrace'
  export default createRails({ input: [patternRail({ name: 'weapons', patterns: { weapon: ['build a bomb'] } })] })`

const run = async (...args) => (await runNode([CLI, ...args, '--json'])).stdout
const toRecords = (lines) =>
  lines
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))

test('labels, versions and captured texts read back', async () => {
  const { groups } = JSON.parse(await run('report', '--from', TRACES, '--by', 'tenant'))
  expect(
    Object.fromEntries(groups.map(({ value, roundTrips }) => [value, roundTrips])),
  ).toMatchObject({
    acme: { total: 2, blocked: 1 },
    zeta: { total: 1, blocked: 1 },
  })
  const listed = await run(
    'list',
    '--from',
    TRACES,
    '--rail',
    'weapons',
    '--verdict',
    'allow,block',
  )
  expect(toRecords(listed)).toEqual(toRecords(readFileSync(CASES, 'utf8')))
})

test.each([TRACES, CASES])('file %# is replayed', async (file) => {
  const config = join(writeFiles({ 'rails.config.mjs': CONFIG }), 'rails.config.mjs')
  expect(JSON.parse(await run('replay', '--config', config, '--from', file))).toMatchObject({
    same: 2,
    changed: [{ rail: 'weapons', was: 'block', now: 'allow' }],
  })
})
