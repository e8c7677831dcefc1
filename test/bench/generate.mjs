// generate with two input rails, two output rails and an instant model.
import assert from 'node:assert/strict'
import { allow, createRails, RailsInstrumentation, withConversation } from 'railtrace'
import { asyncRail, generateByHand, syncRail } from './by-hand.mjs'
import { interleave, report, startTracing } from './measure.mjs'

const CALLS = 1000
const mode = process.argv[2] ?? 'async'
const shapeOf = startTracing()
new RailsInstrumentation()

const rail = (name) => ({ name, check: mode === 'sync' ? () => allow() : async () => allow() })
const options = {
  model: {
    name: 'instant',
    generate: async () => ({
      message: { role: 'assistant', content: 'Hello.' },
      finishReason: 'stop',
    }),
  },
  input: [rail('a'), rail('b')],
  output: [rail('c'), rail('d')],
}
const request = { messages: [{ role: 'user', content: 'Hi.' }] }
const byHand = generateByHand(options, mode === 'sync' ? syncRail : asyncRail)
const { generate } = createRails(options)

const repeated = (call) => async () => {
  for (let count = 0; count < CALLS; count++) await call(request)
}

await withConversation('c1', async () => {
  assert.deepEqual(await shapeOf(() => generate(request)), await shapeOf(() => byHand(request)))
  console.log(`generate: ${mode} rails`)
  for (const { name, ms, ratio } of await interleave({
    'by hand': repeated(byHand),
    generate: repeated(generate),
  })) {
    report(
      name,
      `${((ms * 1000) / CALLS).toFixed(1)} µs`,
      ratio,
      name === 'generate' ? { atMost: 2.8 } : {},
    )
  }
})
