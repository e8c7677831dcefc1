import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { chromium } from 'playwright-core'
import { expect, vi } from 'vitest'
import { condaProgram } from '../support/conda.mjs'
import { freePort } from '../support/listen.ts'
import { ROOT, startProgram } from '../support/process.ts'
import { attributesOf } from '../support/receiver.ts'
import { CACHE } from './build-collector.mjs'
import { loopback, startConfigured } from './collector.ts'

const UI_CONFIG = join(ROOT, 'collector/jaeger-ui.json')
/** Jaeger listens on every interface for each of these that is not given an address. */
const LISTENERS = [
  'collector.zipkin.host-port',
  'collector.grpc-server.host-port',
  'collector.http-server.host-port',
  'query.http-server.host-port',
  'query.grpc-server.host-port',
  'admin.http.host-port',
  'http-server.host-port',
  'processor.jaeger-binary.server-host-port',
  'processor.jaeger-compact.server-host-port',
  'processor.zipkin-compact.server-host-port',
]

/** Jaeger 1.31, the newest on conda-forge, with the project's UI configuration. It has no OTLP. */
export async function startJaeger() {
  const flags = { 'query.ui-config': UI_CONFIG }
  for (const flag of LISTENERS) flags[flag] = `127.0.0.1:${await freePort()}`
  flags['reporter.grpc.host-port'] = flags['collector.grpc-server.host-port']
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`)
  const { child, exited, output } = startProgram(condaProgram('jaeger-all-in-one=1.31'), args, {
    env: { JAEGER_DISABLED: 'true' },
  })
  const url = `http://${flags['query.http-server.host-port']}`
  await whenUp(url).catch((cause) => {
    child.kill('SIGKILL')
    throw new Error(`Jaeger did not start: ${output.stderr.slice(-2000)}`, { cause })
  })

  return {
    url,
    env: {
      OTEL_TRACES_EXPORTER: 'zipkin',
      OTEL_EXPORTER_ZIPKIN_ENDPOINT: `http://${flags['collector.zipkin.host-port']}/api/v2/spans`,
    },
    /** One array of spans per trace that a tag search finds, in the order in which they started. */
    async search(service, tags) {
      const query = new URLSearchParams({
        'query.service_name': service,
        'query.start_time_min': new Date(Date.now() - 3_600_000).toISOString(),
        'query.start_time_max': new Date().toISOString(),
        'query.num_traces': '100',
      })
      for (const [key, value] of Object.entries(tags)) query.set(`query.attributes[${key}]`, value)
      const lines = (await (await fetch(`${url}/api/v3/traces?${query}`)).text())
        .split('\n')
        .filter(Boolean)
      return lines.map((line) =>
        JSON.parse(line)
          .result.resourceSpans.flatMap(
            ({ instrumentationLibrarySpans }) => instrumentationLibrarySpans,
          )
          .flatMap(({ spans }) => spans)
          .toSorted((a, b) => a.startTimeUnixNano - b.startTimeUnixNano)
          .map(({ traceId, attributes }) => ({
            traceID: Buffer.from(traceId, 'base64').toString('hex'),
            attributes: attributesOf(attributes),
          })),
      )
    },
    stop: () => child.kill('SIGKILL') && exited,
  }
}

/** Builds Jaeger 2.12, whose Go module has the version 1.75, in the user's cache. That takes minutes, and gives it no UI. */
export function buildJaeger2() {
  const [cwd, main] = [join(CACHE, 'jaeger-2.12'), 'github.com/jaegertracing/jaeger/cmd/jaeger']
  const go = (...args) => execFileSync('go', args, { cwd, stdio: 'pipe' })
  if (!existsSync(join(cwd, 'jaeger'))) {
    mkdirSync(cwd, { recursive: true })
    writeFileSync(join(cwd, 'go.mod'), 'module tools\n\ngo 1.24\n')
    go('get', '-tool', `${main}@v1.75.0`)
    go('build', '-o', 'jaeger', main)
  }
  return join(cwd, 'jaeger')
}

/** Jaeger 2 on the shipped configuration. */
export async function startJaeger2() {
  const [http, grpc, otlp] = [await loopback(), await loopback(), await loopback()]
  const overrides = {
    extensions: {
      jaeger_query: {
        http: { endpoint: http },
        grpc: { endpoint: grpc },
        ui: { config_file: UI_CONFIG },
      },
    },
    receivers: { otlp: { protocols: { grpc: { endpoint: otlp } } } },
  }
  const { stop } = startConfigured(buildJaeger2(), ['jaeger.yaml'], overrides, {
    OTEL_TRACES_SAMPLER: 'always_off',
  })
  await whenUp(`http://${http}`)
  return {
    url: `http://${http}`,
    env: { OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc', OTEL_EXPORTER_OTLP_ENDPOINT: `http://${otlp}` },
    stop,
  }
}

const whenUp = (url) =>
  vi.waitFor(async () => expect((await fetch(`${url}/api/v3/services`)).ok).toBe(true), 30_000)

export function launchChromium() {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim()
  return chromium.launch({
    executablePath,
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  })
}
