import * as http from 'node:http'
import { expect, test } from 'vitest'
import { mainOf } from '../e2e/run-app.ts'
import { RAW } from '../support/fixtures.ts'
import { CHAT, expectProvidersTraced, PROVIDER_MODULES } from '../support/hosted.ts'
import { REGISTER } from '../support/process.ts'
import { startProvider } from '../support/provider.ts'
import { startReceiver } from '../support/receiver.ts'
import { CONVERSATION, distinct, pairs } from '../support/sdk.ts'
import { emptyApp, tarball } from './app.ts'

const FORMATS = ['mjs', 'cjs']

test('the oldest supported clients behave as without railtrace, and their verdicts are spans', async () => {
  const app = emptyApp(20)
  await app.npm(
    'install',
    tarball,
    'openai@4.104',
    '@anthropic-ai/sdk@0.52',
    '@aws-sdk/client-bedrock-runtime@3.620',
    '--legacy-peer-deps',
    '@opentelemetry/api@1.9',
  )
  for (const format of FORMATS) {
    app.write(`main.${format}`, mainOf('providers', format, { modules: PROVIDER_MODULES }))
    await expectProvidersTraced(
      (isTraced, env) => app.run('node', [...(isTraced ? REGISTER : []), `main.${format}`], env),
      http,
    )
  }
})

test("Mastra behaves as without railtrace, and its guardrails and tripwires are spans in the thread's conversation", async () => {
  const app = emptyApp(22)
  await app.npm('install', tarball, '@mastra/core@1.85', '@ai-sdk/openai-compatible@2', 'zod@4')
  const modules = {
    mastra: '@mastra/core/agent',
    processors: '@mastra/core/processors',
    compatible: '@ai-sdk/openai-compatible',
  }
  async function run(flags, main) {
    const receiver = await startReceiver()
    const { url, requests } = await startProvider(({ model, messages, response_format }) => {
      if (model === 'failing') return { status: 400, content: 'down' }
      if (response_format) return '{"category_scores":[],"reason":null}'
      return JSON.stringify(messages).includes('digits')
        ? 'It is: 123456'
        : 'Hello, how can I help?'
    })
    const printed = await app.run('node', [...flags, main], {
      ...receiver.env,
      OPENAI_BASE_URL: url,
    })
    return {
      receiver,
      seen: [printed.replace(/^\s+at .*\n/gm, ''), requests.map(({ body }) => body)],
    }
  }
  for (const format of FORMATS) {
    const main = `main.${format}`
    app.write(main, mainOf('mastra', format, { modules }))
    const { receiver, seen } = await run(REGISTER, main)
    expect(seen).toEqual((await run([], main)).seen)
    const inThread = (thread) =>
      pairs(receiver.rails().filter(({ attributes }) => attributes[CONVERSATION] === thread))
    const passed = ['output moderation allow', 'output regex-filter allow']
    for (const method of ['generate', 'stream']) {
      expect(
        ['hel', 'pat', 'FOR', 'dig'].map((text) =>
          inThread(`${method} ${text}`).map((trip) => trip.sort()),
        ),
      ).toEqual([
        [['input regex-filter allow', ...passed]],
        [['input regex-filter transform', ...passed]],
        [['input topic block!']],
        [['input regex-filter allow', passed[0], 'output regex-filter block!']],
      ])
    }
    const trips = receiver.spans.filter(({ name }) => name === 'guardrails.roundtrip')
    expect(trips.map(({ attributes }) => attributes['guardrails.status']).join()).toBe(
      `${Array(2).fill('passed,modified,blocked,blocked')},passed,blocked,passed`,
    )
    expect(['warn', 'strict'].map((strategy) => inThread(`broken ${strategy}`))).toEqual([
      [['input moderation error']],
      [['input moderation error!']],
    ])
    expect(distinct(receiver.rails(), 'rail.source')).toEqual(['@mastra/core'])
    expect(receiver.bytes()).not.toMatch(RAW)
  }
})

test.each(['before', 'after'])(
  'started %s instrumentation-openai has patched the client, both trace a call',
  async (order) => {
    const app = emptyApp(22)
    await app.npm('install', tarball, '@opentelemetry/instrumentation-openai@0.21', 'openai@6')
    const start = "require('railtrace/node').startTelemetry()"
    app.write(
      'main.cjs',
      `${order === 'before' ? start : ''}
    const { OpenAIInstrumentation } = require('@opentelemetry/instrumentation-openai')
    require('@opentelemetry/instrumentation').registerInstrumentations({ instrumentations: [new OpenAIInstrumentation()] })
    const { chat } = new (require('openai'))({ apiKey: 'none' })
    ${start}
    const body = { model: 'fake', messages: [{ role: 'user', content: 'hi' }] }
    chat.completions.create(body).then(async () => {
      for await (const _ of await chat.completions.create({ ...body, stream: true }));
    })`,
    )
    const [receiver, { url }] = [await startReceiver(), await startProvider(() => CHAT.refusal)]
    await app.run('node', ['main.cjs'], { ...receiver.env, OPENAI_BASE_URL: url })
    expect(receiver.spans.map(({ name }) => name).sort()).toEqual(
      ['chat fake', 'guardrails.output refusal', 'guardrails.roundtrip'].flatMap((name) => [
        name,
        name,
      ]),
    )
  },
)
