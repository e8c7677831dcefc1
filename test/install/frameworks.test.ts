import { expect, test } from 'vitest'
import { pairs } from '../support/sdk.ts'
import { tarball } from './app.ts'
import { beside, CHECK, example } from './beside.ts'

test.each([
  [20, 'ai@5 @ai-sdk/openai-compatible@1'],
  [22, 'ai@6 @ai-sdk/openai-compatible@2'],
  [24, 'ai@7 @ai-sdk/openai-compatible@3'],
])('on Node %i beside %s, a block is a refusal, whole and streamed', async (major, packages) => {
  const { node, receiver } = await beside(major, packages, tarball)
  const streamed = `import { streamText } from 'ai'
    for (const prompt of ['pipe bomb', 'hello']) {
      const result = streamText({ model, prompt })
      await result.consumeStream()
      console.log(await result.finishReason, await result.text)
    }`
  const refusal = "content-filter Sorry, I can't help with that.\n"
  expect(await node(example('docs/ai-sdk.md', 'ai-sdk.mjs') + streamed)).toBe(
    `${refusal}${refusal}stop Hello.\n`,
  )

  receiver.spans.length = 0
  await node(`${example('docs/ai-sdk.md', 'ai-sdk.mjs')}
    for (const each of [model, provider('bare')]) await generateText({ model: each, prompt: 'finish' })`)
  const filtered = ['output content_filter block!']
  // `ai` 5 has no hook, so there only the middleware sees the provider's block.
  expect(pairs(receiver.rails()).slice(1)).toEqual([
    ['input topics allow', ...filtered],
    ...(major === 20 ? [] : [filtered]),
  ])
})

test('beside langchain 1.5, its own checks are traced and the middleware works', async () => {
  const { node, receiver } = await beside(22, 'langchain@1.5 @langchain/openai@1.5', tarball)
  const source = example('docs/langchain.md', 'langchain.mjs')
    .replace('{ createAgent }', '{ createAgent, piiMiddleware }')
    .replace('middleware: [', "middleware: [piiMiddleware('ip'), ")
  expect(await node(source)).toBe('I am [EMAIL]\n')
  expect(pairs(receiver.rails())).toEqual([
    ['input PIIMiddleware[ip] allow', 'input pii transform', 'output pii allow'],
  ])
})

test('beside @langchain/core 0.3 and ai 4 it runs, and an entry says what it needs', async () => {
  const { node, receiver } = await beside(20, 'langchain@0.3 @langchain/core@0.3 ai@4', tarball)
  const printed = await node(`${CHECK}
    await import('railtrace/ai-sdk').catch(({ message }) => console.log(message))`)
  expect(printed).toMatch(/^railtrace\/ai-sdk needs ai 5.* 4\.\S+ is installed/)
  expect(pairs(receiver.rails())).toEqual([['input own block!']])
})
