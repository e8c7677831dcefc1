import { join } from 'node:path'
import { expect, test } from 'vitest'
import { CLI, registered, runNode, writeFiles } from '../support/process.ts'
import { LONG_NAME, TODAY, writeTwoDays } from './two-days.ts'

function report(...flags) {
  const file = join(writeFiles({}), 'traces.jsonl')
  writeTwoDays(file)
  return runNode([CLI, 'report', '--from', file, ...flags])
}

test('--by with --compare says which tenant got worse, and by which rail', async () => {
  const flags = [...TODAY, '--compare', '--by', 'tenant']
  const [json, text] = await Promise.all([report(...flags, '--json'), report(...flags)])
  const { groups } = JSON.parse(json.stdout)
  expect(groups.find(({ value }) => value === 'acme')).toMatchObject({
    roundTrips: { blocked: 92 },
    previous: {
      roundTrips: { total: 247, blocked: 7 },
      rails: [{ name: 'injection', block: 7 }, {}],
    },
    roseMost: { name: LONG_NAME, before: 0, now: 80 },
  })
  expect(groups.find(({ value }) => value === 'zeta').roseMost).toBe(null)
  expect(text.stdout).toMatch(
    /rose most\nacme +247 → 332 +7 \(2\.8%\) → 92 \(27\.7%\) .*: 0 → 80\n/,
  )
})

test('the text tells blocks from monitors, outages from each other, and what went unchecked', async () => {
  const { stdout } = await report(...TODAY, '--by', 'tenant')
  for (const said of [
    /^zeta .* injection: 54$/m,
    /^injection .*\n^trial \(monitor\)/m,
    /in 2 separate periods: 20 from \S+ 04:00:00Z to \S+ 04:57:00Z; 20 from \S+ 20:00:00Z/,
    /28 went on unchecked by a broken rail/,
    /1 round trip with no input check\n.*the-one\n\n400 round trips with no output check/,
  ])
    expect(stdout).toMatch(said)
})

test('a key that no round trip has gets a warning, and an empty period is no data', async () => {
  const { stdout, stderr } = await report(
    '--by',
    'tennant',
    '--since',
    '2026-12-23',
    '--until',
    '2026-12-25',
    '--compare',
  )
  expect(stderr).toMatch(/no round trip has a value for "tennant". The labels .* are tenant/)
  expect([stdout.includes('no data before'), stdout.includes('0.0% →')]).toEqual([true, false])
})

test('report counts the requests that had an image', async () => {
  const file = join(writeFiles({}), 'traces.jsonl')
  const app = `import { createRails, piiRail } from 'railtrace'
    const rails = createRails({ input: [piiRail()] })
    for (const content of ['hi', [{ type: 'image_url', image_url: { url: 'data:image/png;base64,AAAA' } }]])
      await rails.check({ messages: [{ role: 'user', content }] })`
  await runNode(registered(app), { RAILTRACE_TRACES_FILE: file })
  const run = async (...flags) => (await runNode([CLI, 'report', '--from', file, ...flags])).stdout
  expect(JSON.parse(await run('--json')).roundTrips).toMatchObject({ total: 2, unchecked: 1 })
  expect(await run()).toContain('1 round trip had content that no rail could read')
})
