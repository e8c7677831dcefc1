/** Real replicas, the shipped Collector and alerts, and a real Prometheus. */
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { condaProgram } from '../support/conda.mjs'
import { ROOT, registered, startNode, startProgram, writeFiles } from '../support/process.ts'
import { loopback, startCollector } from './collector.ts'

const WAIT = { timeout: 60_000, interval: 500 }
const shipped = (name) => readFileSync(join(ROOT, 'collector', name), 'utf8')

/** In the rules, each minute lasts a second. */
async function startPrometheus(target) {
  const address = await loopback()
  const config = {
    global: { scrape_interval: '500ms', scrape_timeout: '500ms', evaluation_interval: '1s' },
    rule_files: ['alerts.yaml'],
    scrape_configs: [
      { job_name: 'collector', honor_labels: true, static_configs: [{ targets: [target] }] },
    ],
  }
  const rules = shipped('alerts.yaml').replace(
    /(?<=[[ ]\d+)[mhd](?=[\]):\n ])/g,
    (unit) => ({ m: 's', h: 'm', d: 'h' })[unit],
  )
  const cwd = writeFiles({ 'prometheus.yml': JSON.stringify(config), 'alerts.yaml': rules })
  const { child } = startProgram(
    condaProgram('prometheus=2.34'),
    [`--web.listen-address=${address}`],
    {
      cwd,
    },
  )
  onTestFinished(() => void child.kill('SIGKILL'))
  return async (query) => {
    const answer = await (
      await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`)
    ).json()
    expect(answer.status, `${query}: ${answer.error}`).toBe('success')
    return answer.data.result.map(({ metric, value }) => ({ ...metric, value: Number(value[1]) }))
  }
}

/** Makes five requests a second until SIGUSR2, and then prints how many. */
const replica = (input, env) =>
  startNode(
    registered(`import { createRails, piiRail, secretsRail } from 'railtrace'
      const model = { name: 'm', generate: async () => ({ message: { role: 'assistant', content: 'Hi.' } }) }
      const rails = createRails({ model, input: [${input}], output: [secretsRail()], toolCall: [secretsRail()] })
      let count = 0
      const timer = setInterval(() => rails.generate({ messages: [{ role: 'user', content: ++count % 2 ? 'hi' : 'pat@example.com' }] }), 200)
      process.on('SIGUSR2', () => console.log(clearInterval(timer) ?? count, 'made'))
      setTimeout(() => process.exit(), 150_000)`),
    {
      ...env,
      OTEL_SERVICE_NAME: 'shop',
      OTEL_TRACES_EXPORTER: 'none',
      OTEL_METRICS_EXPORTER: 'otlp',
      OTEL_METRIC_EXPORT_INTERVAL: '500',
      OTEL_METRIC_EXPORT_TIMEOUT: '500',
    },
  )

test('four replicas give their true total and no alert, the dashboard has data, and a lost rail is an alert', async () => {
  const collector = await startCollector(['gateway.yaml'])
  const query = await startPrometheus(collector.scraped)
  const replicas = Array.from({ length: 4 }, () =>
    replica('piiRail({ mask: true })', collector.env()),
  )
  const total = async () => (await query('sum(guardrails_requests_total)'))[0]?.value
  await vi.waitFor(async () => expect(await total()).toBeGreaterThan(400), WAIT)

  const { panels } = JSON.parse(shipped('grafana-dashboard.json'))
  for (const { expr } of panels.flatMap(({ targets }) => targets)) {
    const result = await query(
      expr.replaceAll('$job', 'shop').replaceAll('$__rate_interval', '10s'),
    )
    expect(
      result.some(({ value }) => Number.isFinite(value)),
      expr,
    ).toBe(true)
  }
  for (const { child } of replicas) child.kill('SIGUSR2')
  await Promise.all(replicas.map(({ printed }) => printed(/made/)))
  const made = replicas.reduce((sum, { output }) => sum + Number.parseInt(output.stdout, 10), 0)
  await vi.waitFor(async () => expect(await total()).toBe(made), WAIT)
  expect([
    await query('sum(resets(guardrails_requests_total[5m]))'),
    await query('max_over_time(ALERTS{alertstate="firing"}[5m])'),
  ]).toEqual([[{ value: 0 }], []])

  for (const { child } of replicas) child.kill()
  for (const _ of [1, 2]) replica('', collector.env())
  await vi.waitFor(
    async () =>
      expect(await query('ALERTS{alertstate="firing"}')).toMatchObject([
        { alertname: 'RailStoppedRunning', rail_name: 'pii' },
      ]),
    WAIT,
  )
}, 1_200_000)
