/** Traffic for two tenants with known truth, and the checks of `list`, `report` and `replay` on it. */
import { join } from 'node:path'
import { expect } from 'vitest'
import { CLI, runNode, writeFiles } from '../support/process.ts'

/** `trial` lists these words. The engine has no model, so that the application can name two. */
export const configWith = (
  listed,
  more = '',
) => `import { createRails, patternRail, piiRail } from 'railtrace'
  export const input = [
    piiRail({ mask: true, entities: ['email'] }),
    patternRail({ name: 'words', patterns: { banned: 'FORBIDDEN' }, capture: 'flagged' }),
    patternRail({ name: 'trial', patterns: { weapons: ${JSON.stringify(listed)} }, mode: 'monitor', capture: 'all' }),
    ${more}
  ]
  export default createRails({ input })`

const APP = `import { setTimeout as sleep } from 'node:timers/promises'
  import { allow, createRails, withConversation, withLabels } from 'railtrace'
  import { input } from './rails.config.mjs'
  const fragile = { name: 'fragile', version: 'v2', check: ({ text }) => (text === 'break' ? null.field : allow()) }
  const generate = async () => ({ message: { role: 'assistant', content: 'ok' } })
  async function ask(tenant, name, content) {
    const rails = createRails({ model: { name, generate }, input: [...input, fragile] })
    await withLabels({ tenant }, () => withConversation(tenant, () => rails.generate({ messages: [{ role: 'user', content }] })))
    await sleep(3)
  }
  await ask('acme', 'small', 'hi')
  await ask('acme', 'small', 'FORBIDDEN')
  console.log(new Date().toISOString())
  await sleep(3)
  await ask('acme', 'small', 'a bath bomb for kim@example.org')
  await ask('acme', 'large', 'a FORBIDDEN bomb')
  await ask('zeta', 'large', '=a pipe bomb\\u001b[2J')
  await ask('zeta', 'large', 'a bomb '.repeat(5000))
  await ask('zeta', 'large', 'break')`

/** Runs the application. `since` parts its first two requests from the other five. */
export async function sendTuningTraffic(env) {
  const folder = writeFiles({
    'app.mjs': APP,
    'rails.config.mjs': configWith(['bomb']),
    'changed.mjs': configWith(
      ['pipe bomb'],
      "patternRail({ name: 'greeting', patterns: { hi: 'hi' } })",
    ),
  })
  const { stdout } = await runNode(['--import', 'railtrace/register', join(folder, 'app.mjs')], env)
  return { folder, since: stdout.trim() }
}

/** `from` are the flags that name the source. */
export async function expectTuningTruth({ folder, since }, from) {
  const run = async (...args) =>
    (await runNode([CLI, ...args, '--json', ...from], {}, folder)).stdout
  const json = async (...args) => JSON.parse(await run(...args))
  const list = async (...args) =>
    (await run('list', ...args))
      .split('\n')
      .filter(Boolean)
      .map((line) => JSON.parse(line))
  const railOf = ({ rails }, name) => rails.find((rail) => rail.name === name)
  const totals = ({ groups }) =>
    groups.map(({ value, roundTrips }) => [value, roundTrips.total, roundTrips.blocked])

  const [all, acme, byTenant, byModel, compared, unchanged, changed] = await Promise.all([
    list(),
    list('--rail', 'trial', '--where', 'tenant=acme', '--limit', '1'),
    json('report', '--by', 'tenant'),
    json('report', '--by', 'Model', '--where', 'tenant=acme'),
    json('report', '--since', since, '--compare'),
    json('replay', '--config', 'rails.config.mjs'),
    json('replay', '--config', 'changed.mjs'),
  ])
  expect(all.map(({ rail, verdict }) => `${rail} ${verdict}`)).toEqual([
    'fragile error',
    'trial block',
    'trial block',
    'trial block',
    'words block',
    'pii transform',
    'trial block',
    'words block',
  ])
  expect([all[1].truncated, all[5].text, all[6].text]).toEqual([
    true,
    undefined,
    'a bath bomb for [EMAIL]',
  ])
  expect(acme).toMatchObject([
    {
      mode: 'monitor',
      conversationId: 'acme',
      text: 'a FORBIDDEN bomb',
      version: expect.stringMatching(/^\w{8}$/),
    },
  ])

  expect([totals(byTenant), totals(byModel)]).toEqual([
    [
      ['acme', 4, 2],
      ['zeta', 3, 1],
    ],
    [
      ['small', 3, 1],
      ['large', 1, 1],
    ],
  ])
  expect([railOf(byTenant, 'trial'), byTenant.unpaired]).toMatchObject([
    { checked: 7, block: 4, newBlocks: 3 },
    [],
  ])
  expect(railOf(byTenant, 'fragile').errors).toEqual([
    { type: 'TypeError', count: 1, first: all[0].time, last: all[0].time },
  ])
  expect(
    [compared, compared.previous].map((period) => [
      period.roundTrips.total,
      railOf(period, 'trial').block,
    ]),
  ).toEqual([
    [5, 4],
    [2, 0],
  ])

  // Six whole texts of the monitor's, and the two that `words` blocked.
  expect(unchanged).toMatchObject({ same: 8, changed: [], skipped: unchanged.total - 8 })
  expect(changed.changed.map(({ rail, was, now }) => `${rail} ${was} ${now}`).sort()).toEqual([
    'greeting null block',
    'trial block allow',
    'trial block allow',
  ])
}
