import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { freePort } from '../support/listen.ts'
import { ROOT, registered, startNode, startProgram, writeFiles } from '../support/process.ts'

/** Scrapes a real application whose three rails are healthy, and again after they have misbehaved. */
async function scrapeTwice() {
  const port = await freePort()
  const app = startNode(
    registered(`import { setTimeout as sleep } from 'node:timers/promises'
      import { allow, block, createRails } from 'railtrace'
      const rail = (name, misbehave) => ({ name, check: ({ text }) => (text === name ? misbehave() : allow()) })
      const rails = createRails({ input: [rail('slow', () => sleep(2600, allow())), rail('strict', block), rail('broken', () => {})] })
      const ask = (content) => Promise.all(Array.from({ length: 20 }, () => rails.check({ messages: [{ role: 'user', content }] })))
      await ask('hi')
      console.log('healthy')
      process.on('SIGUSR2', () => Promise.all(['slow', 'strict', 'broken'].map(ask)).then(() => console.log('misbehaved')))
      setInterval(() => {}, 1000)`),
    {
      OTEL_TRACES_EXPORTER: 'none',
      OTEL_METRICS_EXPORTER: 'prometheus',
      OTEL_EXPORTER_PROMETHEUS_HOST: '127.0.0.1',
      OTEL_EXPORTER_PROMETHEUS_PORT: String(port),
    },
  )
  async function scrape(pattern) {
    await app.printed(pattern)
    const text = await (
      await vi.waitFor(() => fetch(`http://127.0.0.1:${port}/metrics`), 10_000)
    ).text()
    return new Map(
      [...text.matchAll(/^(guardrails_.*) (\S+)$/gm)].map(([, series, value]) => [
        series,
        Number(value),
      ]),
    )
  }
  const healthy = await scrape(/healthy/)
  app.child.kill('SIGUSR2')
  return [healthy, await scrape(/misbehaved/)]
}

test('each alert fires for its rail, on the series of a real scrape, and not before', async () => {
  const [healthy, after] = await scrapeTwice()
  // Each minute repeats the healthy traffic for two hours, and then the rest.
  const input_series = [...after].map(([series, value]) => {
    const first = healthy.get(series) ?? 0
    return { series, values: `0+${first}x120 ${120 * first + value - first}+${value - first}x30` }
  })
  const firing = (eval_time, alerts) => ({
    eval_time,
    expr: 'count by (alertname, rail_name) (ALERTS{alertstate="firing"})',
    exp_samples: Object.entries(alerts).map(([name, rail]) => ({
      labels: `{alertname="${name}",rail_name="${rail}"}`,
      value: 1,
    })),
  })
  const promql_expr_test = [
    firing('119m', {}),
    firing('140m', { RailBroken: 'broken', RailBlockRateJumped: 'strict', RailSlow: 'slow' }),
  ]
  const unit = {
    rule_files: [join(ROOT, 'collector/alerts.yaml')],
    tests: [{ interval: '1m', input_series, promql_expr_test }],
  }
  const cwd = writeFiles({ 'unit.json': JSON.stringify(unit) })
  const { stdout, stderr } = await startProgram('promtool', ['test', 'rules', 'unit.json'], { cwd })
    .exited
  expect(stdout + stderr).toMatch(/^\s*SUCCESS/m)
})

test('a new rail that blocks most requests is an alert within minutes', async () => {
  const series = (verdict, step) => ({
    series: `guardrails_rail_verdicts_total{rail_name="new",rail_type="input",rail_mode="enforce",rail_verdict="${verdict}"}`,
    values: `0+${step}x10`,
  })
  const expr = 'count by (alertname) (ALERTS{alertstate="firing"})'
  const exp_samples = [{ labels: '{alertname="RailBlocksMostRequests"}', value: 1 }]
  const unit = {
    rule_files: [join(ROOT, 'collector/alerts.yaml')],
    tests: [
      {
        interval: '1m',
        input_series: [series('block', 16), series('allow', 4)],
        promql_expr_test: [{ eval_time: '3m', expr, exp_samples }],
      },
    ],
  }
  const cwd = writeFiles({ 'unit.json': JSON.stringify(unit) })
  const { stdout, stderr } = await startProgram('promtool', ['test', 'rules', 'unit.json'], { cwd })
    .exited
  expect(stdout + stderr).toMatch(/^\s*SUCCESS/m)
})

test("a provider's refusals are a share of all calls", async () => {
  const input_series = [
    {
      series:
        'guardrails_rail_verdicts_total{job="a",rail_name="refusal",rail_type="output",rail_mode="enforce",rail_verdict="block"}',
      values: '0+20x10',
    },
    { series: 'guardrails_requests_total{job="a"}', values: '0+320x10' },
  ]
  const exp_samples = [{ labels: '{}', value: 0.0625 }]
  const promql_expr_test = [{ eval_time: '10m', expr: 'sum(rail:block_share:10m)', exp_samples }]
  const unit = {
    rule_files: [join(ROOT, 'collector/alerts.yaml')],
    tests: [{ interval: '1m', input_series, promql_expr_test }],
  }
  const cwd = writeFiles({ 'unit.json': JSON.stringify(unit) })
  const { stdout, stderr } = await startProgram('promtool', ['test', 'rules', 'unit.json'], { cwd })
    .exited
  expect(stdout + stderr).toMatch(/^\s*SUCCESS/m)
})
