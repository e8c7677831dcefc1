import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { ask, createRails, withConversation } from 'railtrace'
import { expect, test } from 'vitest'
import { parse } from 'yaml'
import { assistant, saying, toolCall, words } from '../support/fixtures.ts'
import { ROOT } from '../support/process.ts'
import { startProvider } from '../support/provider.ts'
import { distinct, startSdk } from '../support/sdk.ts'

const read = (path) => readFileSync(join(ROOT, path), 'utf8')
const yaml = (path) => parse(read(path), { merge: true })

/** The spans of a block, a broken rail, a failed model call, a refused request and two questions. */
async function emitted() {
  const { spans } = startSdk()
  const { model } = await startProvider(() => ({ status: 500 }))
  const rails = createRails({ model, input: [words()], output: [{ name: 'broken', check() {} }] })
  await withConversation('c1', async () => {
    await rails.generate(saying('FORBIDDEN'))
    await rails.check({ messages: [{ role: 'assistant', content: 'hi' }] })
    await expect(rails.generate(saying('hi'))).rejects.toThrow()
    await rails.close()
    await expect(rails.generate(saying('hi'))).rejects.toThrow()
  })
  for (const isApproved of [true, false]) {
    const asking = createRails({
      toolCall: [{ name: 'asks', check: () => ask() }],
      onAsk: () => isApproved,
    })
    await asking.check({ messages: [assistant(null, [toolCall({})])] })
  }
  return spans
}

test('the sampler keeps blocks, questions and errors, by attributes and values that the package emits', async () => {
  const spans = await emitted()
  const rules = yaml('collector/sampler.yaml').processors.tail_sampling.policies.flatMap(
    (policy) => policy.string_attribute ?? [],
  )
  expect(rules).toContainEqual({ key: 'rail.verdict', values: ['block', 'error', 'ask'] })
  for (const { key, values } of rules)
    expect(distinct(spans, key)).toEqual(expect.arrayContaining(values))
})

test("the gateway and Jaeger's UI name attributes that the package emits", async () => {
  const keys = (await emitted()).flatMap(({ attributes }) => Object.keys(attributes))
  const { topTagPrefixes, linkPatterns } = JSON.parse(read('collector/jaeger-ui.json'))
  const [, tested] = /where span\.attributes\["(.+?)"\]/.exec(read('collector/gateway.yaml'))
  expect(keys).toEqual(expect.arrayContaining([tested, ...linkPatterns.map(({ key }) => key)]))
  expect(topTagPrefixes.filter((prefix) => !keys.some((key) => key.startsWith(prefix)))).toEqual([])
})

test('the router names the samplers that compose starts', () => {
  const { hostnames } = yaml('collector/router.yaml').exporters.load_balancing.resolver.static
  const samplers = Object.entries(yaml('docker-compose.yml').services).filter(([, { command }]) =>
    /sampler/.test(command),
  )
  expect(hostnames).toEqual(samplers.map(([name]) => `${name}:4317`))
})
