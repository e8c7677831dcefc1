/** The shipped Collector writes to ClickHouse's engine, and each command must say what it says of the file. */
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest'
import { freePort } from '../support/listen.ts'
import { CLI, ROOT, runNode, writeFiles } from '../support/process.ts'
import { writeAgentDay } from '../traces/agent-day.ts'
import { sendTraffic } from '../traces/traffic.ts'
import { writeTwoDays } from '../traces/two-days.ts'
import { buildCollector } from './build-collector.mjs'
import { PASSWORD, SCHEMA, sendFile, startClickHouse } from './clickhouse.mjs'
import { startCollector, startSink } from './collector.ts'
import { makeMixedTraffic, ODD_TENANT, redate } from './mixed-traffic.ts'

const DAY = 86_400_000
const NOW = Math.floor(Date.now() / 1000) * 1000
const between = (since, until) =>
  ['--since', since, '--until', until].map((value) =>
    value.startsWith ? value : new Date(NOW - value * DAY).toISOString(),
  )
const [ALL, TODAY, YESTERDAY] = [between(9, 0), between(1, 0), between(2, 1)]
const ENV = { CLICKHOUSE_PASSWORD: PASSWORD }

let server
beforeAll(async () => {
  buildCollector()
  server = await startClickHouse()
}, 1_800_000)
afterAll(() => server.stop())

/** Sends `traces` through the profile's Collector into a new database. */
async function store(database, traces, isOwnTable = false) {
  await server.query(`CREATE DATABASE ${database}`)
  if (!isOwnTable) await server.query(SCHEMA, database)
  const folder = writeFiles({ 'traces.jsonl': traces })
  const sink = await startSink(join(folder, 'passed-on.jsonl'))
  const exporters = {
    clickhouse: { endpoint: `http://${server.host}`, database, create_schema: isOwnTable },
    load_balancing: { resolver: { static: { hostnames: [sink.addresses.grpc] } } },
  }
  const archiver = await startCollector(
    ['router.yaml', 'clickhouse.yaml'],
    { exporters },
    { env: ENV },
  )
  const count = await sendFile(join(folder, 'traces.jsonl'), archiver.addresses.http, 500)
  await vi.waitFor(
    async () => {
      expect(await server.query('SELECT count() AS count FROM otel_traces', database)).toEqual([
        { count },
      ])
      expect(sink.spans().length).toBe(count)
    },
    { timeout: 60_000, interval: 500 },
  )
}

/** Runs a command on both sources, and returns what it printed for the file. */
async function expectSame(database, traces, args) {
  const [file, stored] = await Promise.all(
    ['traces.jsonl', `clickhouse://${server.host}/${database}`].map(async (source) => {
      const folder = writeFiles({ 'traces.jsonl': traces })
      const { code, stdout, stderr } = await runNode([CLI, ...args, '--from', source], ENV, folder)
      const page = args.includes('--html') ? readFileSync(join(folder, 'page.html'), 'utf8') : ''
      const [text, warnings] = [stdout + page, stderr].map((said) =>
        said.replaceAll(`ClickHouse at ${server.host}/${database}`, 'traces.jsonl'),
      )
      // In a table, the two percentiles stand side by side.
      const [percentile, pair] = [
        /(?<="p(?:50|95)Ms": )[\d.]+/g,
        / +\d+\.\d +\d+\.\d\b|(?<="p\d\d ms">)[\d.]+/g,
      ]
      const times = text.match(percentile)?.map(Number) ?? []
      return {
        code,
        warnings,
        times,
        text: args[0] === 'report' ? text.replace(percentile, '0').replace(pair, '') : text,
      }
    }),
  )
  expect({ ...stored, times: [] }).toEqual({ ...file, times: [] })
  expect(
    stored.times.filter(
      (time, at) => Math.abs(time - file.times[at]) > 0.01 * file.times[at] + 0.005,
    ),
  ).toEqual([])
  return file
}

describe('seeded traffic', () => {
  let traces
  const same = (...args) => expectSame('mixed', traces, args)

  test('has every ending, and the Collector both stores it and passes it on', async () => {
    traces = await makeMixedTraffic(NOW)
    await store('mixed', traces)
    const report = JSON.parse((await same('report', '--json', ...ALL)).text)
    const { rejected: _, unchecked: __, ...endings } = report.roundTrips
    expect(Object.entries(endings).filter(([, count]) => count === 0)).toEqual([])
    for (const key of [
      'block',
      'transform',
      'error',
      'ask',
      'approved',
      'denied',
      'newBlocks',
      'inputTokens',
    ])
      expect(
        report.rails.some((rail) => rail[key] > 0),
        key,
      ).toBe(true)
    expect(report).toMatchObject({
      roundTrips: { total: 700 },
      warnings: [expect.stringContaining('parent span')],
    })
  })

  test.each([
    ...['tenant', 'user', 'model', 'service', 'version', 'tenent'].map((key) => [
      '--by',
      key,
      '--compare',
      '--json',
      ...TODAY,
    ]),
    ['--json', ...YESTERDAY],
    ['--json', '--where', `tenant=${ODD_TENANT}`, '--where', 'user=u1', '--by', 'model', ...ALL],
    ['--json', '--where', 'model=large', '--service', 'front', '--by', 'tenant', ...ALL],
    ['--json', '--service', 'back', ...ALL],
    ['--json', '--require', 'words', '--require', 'tools', '--require', 'flaky', ...ALL],
    ['--require', 'words', '--by', 'tenant', '--compare', ...TODAY],
    ['--html', 'page.html', '--require', 'words', '--by', 'tenant', '--compare', ...TODAY],
  ])('report %s %s %s', async (...flags) => {
    expect((await same('report', ...flags)).text.length).toBeGreaterThan(1000)
  })

  test("a rail's version as a condition", async () => {
    const { version } = JSON.parse(
      (await same('list', '--json', '--rail', 'words', '--limit', '1', ...ALL)).text,
    )
    const { rails } = JSON.parse(
      (await same('report', '--json', '--where', `version=${version}`, ...ALL)).text,
    )
    expect(rails).toMatchObject([{ name: 'words' }])
  })

  test.each([
    ['list', ...ALL],
    ['list', '--json', '--verdict', 'allow,ask,block', ...YESTERDAY],
    ['list', '--csv', '--rail', 'tools', '--where', `tenant=${ODD_TENANT}`, '--limit', '7', ...ALL],
    ['policy', ...ALL],
    ['policy', '--where', 'model=large', ...ALL],
    ['show', 'c7'],
    ['show', ODD_TENANT, '--json'],
    ['show', 'u2', '--json', ...TODAY],
  ])('%s %s', async (...args) => {
    expect(await same(...args)).toMatchObject({ code: 0, text: expect.stringMatching(/.{80}/s) })
  })

  test('show finds a whole round trip by a request, a trace or a call, and fails on an unknown ID', async () => {
    const back = traces
      .split('\n')
      .find((line) => line.includes('"back"') && line.includes('guardrails.request'))
    const ids = [/"traceId":"(\w+)/, /"request\.id","value":\{"stringValue":"(\w+)/].map(
      (pattern) => pattern.exec(back)[1].toUpperCase(),
    )
    for (const id of ids) expect((await same('show', id)).text).toMatch(/→.*←/s)
    expect((await same('show', /"(m\d+)"/.exec(traces)[1])).text).toContain('send_email')
    expect(await same('show', 'nobody')).toMatchObject({ code: 1 })
  })

  test('a search for an ID uses the index', async () => {
    for (const from of [
      "otel_traces WHERE hasAny(RailtraceIds, ['c7'])",
      "railtrace_requests WHERE has(Ids, 'c7')",
    ])
      expect(
        await server.query(
          `SELECT TraceId FROM ${from} LIMIT 1 SETTINGS force_data_skipping_indices = 'railtrace_ids'`,
          'mixed',
        ),
      ).toHaveLength(1)
  })

  test('replay reads the captured texts', async () => {
    const config = join(
      writeFiles({
        'rails.mjs':
          "import { createRails, patternRail } from 'railtrace'\nexport default createRails({ input: [patternRail({ name: 'words', patterns: { word: 'legal' } })] })",
      }),
      'rails.mjs',
    )
    const run = async (source) =>
      JSON.parse(
        (
          await runNode(
            [CLI, 'replay', '--json', '--config', config, ...TODAY, '--from', source],
            ENV,
            writeFiles({ 'traces.jsonl': traces }),
          )
        ).stdout,
      )
    const [file, stored] = [
      await run('traces.jsonl'),
      await run(`clickhouse://${server.host}/mixed`),
    ]
    expect(file.changed.length).toBeGreaterThan(10)
    expect(new Set(stored.changed)).toEqual(new Set(file.changed))
  })

  test("the docs' queries agree with the commands", async () => {
    const page = readFileSync(join(ROOT, 'docs/backends.md'), 'utf8')
    const queries = [...page.matchAll(/```sql\n(.*?)```/gs)].map(([, text]) =>
      text.replace('chat-42', 'c7').replaceAll("'pii'", "'words'"),
    )
    const [weeks, turns, missed] = await Promise.all(
      queries.map((text) => server.query(text, 'mixed')),
    )
    const report = async (...flags) =>
      JSON.parse((await same('report', '--json', ...ALL, ...flags)).text)
    const { groups, required } = await report('--by', 'tenant', '--require', 'words')
    // A query of the requests' spans cannot see the round trips that have none.
    const hasRequest = (id) =>
      traces
        .split('\n')
        .some((line) => line.includes(`"${id}"`) && line.includes('"guardrails.status"'))
    const { roundTrips } = JSON.parse((await same('show', 'c7', '--json')).text)
    expect([...new Set(turns.map(({ RoundTrip }) => RoundTrip))]).toEqual(
      roundTrips.map(({ id }) => id).filter(hasRequest),
    )
    const expected = required[0].missed.map(({ roundTripId }) => roundTripId)
    expect(missed.length).toBeGreaterThan(20)
    expect(expected).toEqual(expect.arrayContaining(missed.map(({ RoundTrip }) => RoundTrip)))
    const [acme, counted] = [
      weeks.find(({ tenant }) => tenant === 'acme'),
      groups.find(({ value }) => value === 'acme').roundTrips,
    ]
    expect(acme.blocked / counted.blocked).toBeCloseTo(0.95, 1)
    expect(acme.blocked_before).toBe(0)
  })

  test('round trips whose spans have been dropped are reported, not guessed', async () => {
    await server.query(
      "ALTER TABLE otel_traces DELETE WHERE ServiceName = 'back' SETTINGS mutations_sync = 1",
      'mixed',
    )
    const { stderr } = await runNode(
      [CLI, 'report', ...ALL, '--from', `clickhouse://${server.host}/mixed`],
      ENV,
    )
    expect(stderr).toMatch(/\d+ round trips cannot be counted/)
  })
})

const written = (write) => async () => {
  const file = join(writeFiles({}), 'traces.jsonl')
  await write(file)
  return readFileSync(file, 'utf8')
}

test.each([
  ['frameworks', written((file) => sendTraffic({ RAILTRACE_TRACES_FILE: file }))],
  ['agent', written(writeAgentDay)],
  ['days', written(writeTwoDays)],
  ...[1, 2, 3, 4].map((format) => [
    `format${format}`,
    () => readFileSync(join(ROOT, `test/traces/format-${format}.jsonl`), 'utf8'),
  ]),
])(
  '%s, in a table that the exporter made and filled before the SQL file ran',
  async (name, make) => {
    const traces = redate(await make(), NOW - 60_000)
    await store(name, traces, true)
    await server.query(SCHEMA, name)
    await server.query(SCHEMA, name)
    // Format 1 has whole milliseconds, so only a file keeps the order of its checks.
    const ordered =
      name === 'format1'
        ? []
        : [
            ['report', '--html', 'page.html'],
            ['list', '--json'],
          ]
    for (const args of [['report', '--json', '--by', 'model'], ['policy'], ...ordered])
      expect(await expectSame(name, traces, [...args, ...ALL])).toMatchObject({ code: 0 })
  },
)

test('each failure names its cause, and none shows the password', async () => {
  const inUrl = `default:${encodeURIComponent(PASSWORD)}`
  await server.query('CREATE DATABASE bare')
  for (const [source, env, message, ...more] of [
    [`clickhouse://${server.host}/bare`, ENV, /lacks a table .* run collector\/clickhouse\.sql/],
    [`ClickHouse://${inUrl}@${server.host}/bare`, {}, /lacks a table/],
    [`clickhouse://${server.host}/none`, ENV, /no such database/],
    [`clickhouse://${inUrl}x@${server.host}`, ENV, /refused the user or the password/],
    [`clickhouse://${server.host}`, {}, /refused .* CLICKHOUSE_PASSWORD/],
    [`clickhouse://${inUrl}@127.0.0.1:${await freePort()}`, {}, /cannot reach .*ECONNREFUSED/],
    [`clickhouses://${inUrl}@${server.host}`, {}, /cannot reach .*(?:SSL|EPROTO)/s],
    [`clickhouse://default:${PASSWORD}@${server.host}`, {}, /must be clickhouse:\/\/HOST/],
    [`clickhouse://${server.host}?password=s3cret`, {}, /must be clickhouse:\/\/HOST/],
    [`clickhouse://${inUrl}@${server.host}`, {}, /only source/, '--from', 'traces.jsonl'],
  ]) {
    const { code, stdout, stderr } = await runNode([CLI, 'report', '--from', source, ...more], env)
    expect({ code, stdout, stderr }).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(message),
    })
    expect(stderr).not.toContain('s3cret')
  }
})
