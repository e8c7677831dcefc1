/** ClickHouse's engine on loopback, for the tests and the benchmark. */
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { createReadStream, existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'

const resolve = (path) => fileURLToPath(new URL(path, import.meta.url))
export const SCHEMA = readFileSync(resolve('../../collector/clickhouse.sql'), 'utf8')
export const PASSWORD = 's3cret/#pass'

export async function startClickHouse() {
  // It has 543 MB, so it is no devDependency.
  const chdb = resolve('../../.tools/chdb-3.4')
  if (!existsSync(join(chdb, 'node_modules/chdb')))
    execFileSync('npm', [
      'install',
      '--prefix',
      chdb,
      '--ignore-scripts',
      '--no-audit',
      '--silent',
      'chdb@3.4',
    ])
  const folder = mkdtempSync(join(tmpdir(), 'railtrace-clickhouse-'))
  const child = spawn(
    process.execPath,
    [resolve('clickhouse-server.mjs'), chdb, folder, PASSWORD],
    {
      stdio: ['ignore', 'pipe', 'inherit'],
    },
  )
  const host = `127.0.0.1:${Number((await once(child.stdout, 'data'))[0])}`
  async function query(body, database = 'default') {
    const response = await fetch(
      `http://${host}/?database=${database}&default_format=JSONEachRow`,
      {
        method: 'POST',
        // The benchmark blocks its event loop, and would miss that an idle socket was closed.
        headers: { authorization: `Basic ${btoa(`default:${PASSWORD}`)}`, connection: 'close' },
        body,
      },
    )
    const text = await response.text()
    if (!response.ok) throw new Error(text)
    return text
      .split('\n')
      .filter(Boolean)
      .map((line) => JSON.parse(line))
  }
  async function stop() {
    child.kill('SIGKILL')
    await once(child, 'close')
    rmSync(folder, { recursive: true })
  }
  return { host, query, stop }
}

/** Sends a file of OTLP JSON lines to a Collector. Returns how many spans it has. */
export async function sendFile(file, collector, linesPerRequest = 2000) {
  let [batch, count] = [[], 0]
  async function send() {
    const request = {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ resourceSpans: batch }),
    }
    const response = await fetch(`http://${collector}/v1/traces`, request)
    if (!response.ok) throw new Error(await response.text())
    for (const { spans } of batch.flatMap(({ scopeSpans }) => scopeSpans)) count += spans.length
    batch = []
  }
  for await (const line of createInterface({ input: createReadStream(file) }))
    if (line && batch.push(...JSON.parse(line).resourceSpans) >= linesPerRequest) await send()
  await send()
  return count
}
