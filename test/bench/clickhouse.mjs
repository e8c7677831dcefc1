// The commands on ClickHouse and on a file, at two sizes. It takes a quarter of an hour and 8 GB of disk, and needs Go.
import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { buildCollector } from '../backends/build-collector.mjs'
import { PASSWORD, SCHEMA, sendFile, startClickHouse } from '../backends/clickhouse.mjs'
import { writeSampleDay } from '../support/sample-day.mjs'
import { median, report } from './measure.mjs'

const CLI = fileURLToPath(new URL('../../dist/cli.mjs', import.meta.url))
const PRINT_MEMORY =
  'data:text/javascript,process.on("exit",()=>console.error(process.resourceUsage().maxRSS))'
const RECEIVER = '127.0.0.1:24318'
/** In spans. Others can follow the benchmark's name. */
const SIZES = process.argv.length > 3 ? process.argv.slice(3).map(Number) : [162_000, 4_040_000]
const COMMANDS = {
  report: ['report', '--since', '2026-12-24', '--until', '2026-12-25'],
  'report --by tenant --compare': [
    'report',
    '--by',
    'tenant',
    '--compare',
    '--since',
    '2026-12-24T12:00',
    '--until',
    '2026-12-25',
  ],
  show: ['show', 'chat-500'],
}

function run(args, source) {
  const start = performance.now()
  const { stdout, stderr, status } = spawnSync(
    process.execPath,
    ['--import', PRINT_MEMORY, CLI, ...args, '--from', source],
    {
      env: { CLICKHOUSE_PASSWORD: PASSWORD },
      encoding: 'utf8',
    },
  )
  assert.equal(status, 0, stderr)
  return {
    seconds: (performance.now() - start) / 1000,
    megabytes: Math.round(/\d+\s*$/.exec(stderr) / 1024),
    head: stdout.split('\n')[0],
  }
}

async function load(server, database, file) {
  await server.query(`CREATE DATABASE ${database}`)
  // The sample day is older than the retention.
  await server.query(SCHEMA.replace(/^TTL .*/gm, ''), database)
  const sending_queue = {
    block_on_overflow: true,
    num_consumers: 1,
    queue_size: 50,
    batch: { sizer: 'items', min_size: 10_000 },
  }
  const clickhouse = {
    endpoint: `http://${server.host}`,
    username: 'default',
    password: PASSWORD,
    database,
    create_schema: false,
    compress: 'none',
    timeout: '60s',
    sending_queue,
  }
  const config = {
    receivers: { otlp: { protocols: { http: { endpoint: RECEIVER } } } },
    exporters: { clickhouse },
    service: {
      telemetry: { metrics: { level: 'none' } },
      pipelines: { traces: { receivers: ['otlp'], exporters: ['clickhouse'] } },
    },
  }
  const collector = spawn(buildCollector(), [`--config=yaml:${JSON.stringify(config)}`], {
    stdio: 'ignore',
  })
  try {
    while (!(await fetch(`http://${RECEIVER}`).catch(() => false))) await sleep(200)
    const sent = await sendFile(file, RECEIVER)
    while (
      (await server.query('SELECT count() AS count FROM otel_traces', database))[0].count < sent
    )
      await sleep(500)
  } finally {
    collector.kill('SIGKILL')
  }
}

const folder = mkdtempSync(join(tmpdir(), 'railtrace-bench-'))
const server = await startClickHouse()
try {
  for (const spans of SIZES) {
    const [database, file] = [`day${spans}`, join(folder, 'traces.jsonl')]
    writeSampleDay(file, spans)
    await load(server, database, file)
    const [{ trips, bytes }] = await server.query(
      `SELECT (SELECT uniqExact(Id) FROM railtrace_round_trips) AS trips, sum(bytes_on_disk) AS bytes FROM system.parts WHERE active AND database = '${database}'`,
      database,
    )
    console.log(`ClickHouse: ${trips} round trips, of ${Math.round(bytes / trips)} bytes each`)
    for (const [name, args] of Object.entries(COMMANDS)) {
      const plain = run(args, file)
      const runs = [1, 2, 3].map(() => run(args, `clickhouse://${server.host}/${database}`))
      assert.equal(runs[0].head, plain.head)
      const seconds = median(runs.map((each) => each.seconds))
      report(`${name}, file`, `${plain.seconds.toFixed(1)} s, ${plain.megabytes} MB`, 1)
      report(
        `${name}, ClickHouse`,
        `${seconds.toFixed(1)} s, ${runs[0].megabytes} MB`,
        seconds / plain.seconds,
      )
    }
  }
} finally {
  await server.stop()
  rmSync(folder, { recursive: true })
}
