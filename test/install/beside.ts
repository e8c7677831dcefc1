import { examplesIn } from '../support/examples.ts'
import { CHAT } from '../support/hosted.ts'
import { REGISTER } from '../support/process.ts'
import { startProvider } from '../support/provider.ts'
import { startReceiver } from '../support/receiver.ts'
import { emptyApp } from './app.ts'

export const example = (page, name) => examplesIn(page).find((found) => found.name === name).code
export const GUARDRAILS_APP = example('README.md', 'app.mjs')
export const PAIR = ['input Contains PII transform', 'output Secret Keys allow']
export const CHECK = `import { block, traceRail, withConversation } from 'railtrace'
  import { trace } from '@opentelemetry/api'
  withConversation('c1', traceRail({ name: 'own', type: 'input' }, () => {
    trace.getTracer('app').startSpan('theirs').end()
    return block()
  }))`

export async function beside(major, ...installs) {
  const app = emptyApp(major)
  for (const packages of installs) await app.npm('install', ...packages.split(' '))
  const [receiver, provider] = [
    await startReceiver(),
    await startProvider(({ messages }) => CHAT[messages[0].content] ?? 'Hello.'),
  ]
  const env = {
    ...receiver.env,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
    OTEL_METRICS_EXPORTER: 'none',
    OTEL_LOGS_EXPORTER: 'none',
    OPENAI_BASE_URL: provider.url,
    OPENAI_API_KEY: 'none',
  }
  function node(source, flags = REGISTER, more = {}) {
    app.write('main.mjs', source)
    return app.run('node', [...flags, 'main.mjs'], { ...env, ...more })
  }
  return { ...app, env, receiver, node }
}
