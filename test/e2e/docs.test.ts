import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { examplesIn, listBrokenLinks } from '../support/examples.ts'
import { REGISTER, ROOT, writeFiles } from '../support/process.ts'
import { startProvider } from '../support/provider.ts'
import { pairs } from '../support/sdk.ts'
import { startServe } from '../support/serve.ts'
import { runMain } from './run-app.ts'

const PAGES = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
]
const EXAMPLES = PAGES.flatMap(examplesIn)
const read = (page) => readFileSync(join(ROOT, page), 'utf8')
const codeOf = (name) => EXAMPLES.find((example) => example.name === name).code
const written = (name) => join(writeFiles({ [name]: codeOf(name) }), name)

test.each(EXAMPLES.filter(({ name }) => !['rails.config.mjs', 'own-sdk.mjs'].includes(name)))(
  '$name in $page prints what it says, and exports its checks',
  async ({ name, code }) => {
    const flags = code.includes('startTelemetry') ? [] : REGISTER
    const { receiver, ...ended } = await runMain([...flags, written(name)])
    const stdout = [...code.matchAll(/\/\/ → (.*\n)/g)].map(([, line]) => line).join('')
    expect(ended).toMatchObject({ code: 0, stdout, stderr: '' })
    expect(pairs(receiver.rails())).toHaveLength(1)
  },
)

test("the README's @openai/guardrails example is traced under one's own SDK too", async () => {
  const { receiver } = await runMain(['--import', written('own-sdk.mjs'), written('app.mjs')], {
    OTEL_METRICS_EXPORTER: 'none',
    OTEL_LOGS_EXPORTER: 'none',
  })
  expect(pairs(receiver.rails())).toEqual([
    ['input Contains PII transform', 'output Secret Keys allow'],
  ])
})

test("the server's configuration answers the request that its page shows", async () => {
  const { url, requests } = await startProvider()
  const { chat } = await startServe(codeOf('rails.config.mjs'), {
    OPENAI_BASE_URL: url,
    MODEL: 'm1',
  })
  const body = JSON.parse(/-d '(.*?)'/s.exec(read('docs/server.md'))[1])
  expect((await chat.create(body)).guardrails).toMatchObject({ status: 'blocked', rail: 'topics' })
  await chat.create({ messages: [{ role: 'user', content: 'pat@example.com' }] })
  expect(requests).toMatchObject([{ body: { model: 'm1', messages: [{ content: '[EMAIL]' }] } }])
})

test('every link leads to a file, and to a heading in it', () => {
  expect(listBrokenLinks(ROOT)).toEqual([])
})
