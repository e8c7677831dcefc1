import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, vi } from 'vitest'
import { freePort } from '../support/listen.ts'
import { ROOT, startProgram, writeFiles } from '../support/process.ts'
import { buildCollector } from './build-collector.mjs'

export const loopback = async () => `127.0.0.1:${await freePort()}`

/** Starts a Collector, or Jaeger 2, on these files. `overrides` is merged over them. */
export function startConfigured(program, files, overrides, env) {
  const configs = [
    ...files.map((file) => join(ROOT, 'collector', file)),
    `yaml:${JSON.stringify(overrides)}`,
    // Its own metrics would listen on a fixed port.
    'yaml:service::telemetry::metrics::level: none',
  ]
  const started = startProgram(
    program,
    configs.map((config) => `--config=${config}`),
    { env },
  )
  return { ...started, stop: () => started.child.kill() && started.exited }
}

/** Runs shipped files for one test, with every listener on loopback. */
export async function startCollector(files, overrides = {}, { env, addresses } = {}) {
  const { grpc, http, health } = addresses ?? {
    grpc: await loopback(),
    http: await loopback(),
    health: await loopback(),
  }
  const listeners = {
    receivers: { otlp: { protocols: { grpc: { endpoint: grpc }, http: { endpoint: http } } } },
    extensions: { health_check: { endpoint: health } },
  }
  const [scrape, LOGS_FILE] = [await loopback(), join(writeFiles({}), 'logs.jsonl')]
  const scraped = files.includes('gateway.yaml') ? { prometheus: { endpoint: scrape } } : {}
  const started = startConfigured(
    buildCollector(),
    files,
    { ...listeners, ...overrides, exporters: { ...scraped, ...overrides.exporters } },
    { LOGS_FILE, ...env },
  )
  onTestFinished(() => void started.child.kill('SIGKILL'))
  await vi.waitFor(
    async () =>
      expect((await fetch(`http://${health}`).catch(() => ({}))).ok, started.output.stderr).toBe(
        true,
      ),
    30_000,
  )
  return {
    ...started,
    addresses: { grpc, http, health },
    scraped: scrape,
    logs: () => readFileSync(LOGS_FILE, 'utf8'),
    scrape: async () => (await fetch(`http://${scrape}/metrics`)).text(),
    env: (protocol = 'http/json') => ({
      OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
      OTEL_EXPORTER_OTLP_ENDPOINT: `http://${protocol === 'grpc' ? grpc : http}`,
    }),
  }
}

export const sendingTo = (endpoint) => ({ exporters: { 'otlp_grpc/jaeger': { endpoint } } })

/** A backend: a Collector with gRPC's default limits, whose file exporter writes to `path`. */
export async function startSink(path, addresses) {
  const service = {
    extensions: ['health_check'],
    pipelines: { traces: { receivers: ['otlp'], exporters: ['file'] } },
  }
  const started = await startCollector(
    [],
    { exporters: { file: { path, append: true } }, service },
    { addresses },
  )
  const spans = () =>
    readFileSync(path, 'utf8')
      .split('\n')
      .slice(0, -1)
      .flatMap((line) => JSON.parse(line).resourceSpans)
      .flatMap(({ scopeSpans }) => scopeSpans.flatMap((scope) => scope.spans))
  return { ...started, spans }
}
