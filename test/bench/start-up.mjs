// A process with railtrace/register, beside one with a plain NodeSDK, its exporter and an ESM hook.
import { execFileSync } from 'node:child_process'
import { interleave, report } from './measure.mjs'

const PLAIN = `import { register } from 'node:module'
  import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http'
  import { NodeSDK } from '@opentelemetry/sdk-node'
  register('@opentelemetry/instrumentation/hook.mjs', import.meta.url, { data: { include: ['openai'] } })
  new NodeSDK({ traceExporter: new OTLPTraceExporter(), metricReaders: [], logRecordProcessors: [] }).start()`

// No span is made, so nothing is sent to this endpoint.
const env = { OTEL_EXPORTER_OTLP_ENDPOINT: 'http://127.0.0.1:4318' }
const starting = (source) => () =>
  execFileSync(process.execPath, ['--input-type=module', '--eval', source], { env })

console.log('Start-up')
const contenders = {
  'plain NodeSDK': starting(PLAIN),
  'railtrace/register': starting("import 'railtrace/register'"),
}
for (const { name, ms, ratio } of await interleave(contenders, { rounds: 21, warmUp: 2 }))
  report(name, `${ms.toFixed(0)} ms`, ratio, name.startsWith('railtrace') ? { atMost: 1.15 } : {})
