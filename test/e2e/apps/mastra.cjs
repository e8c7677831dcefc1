// An agent with Mastra's own guardrails, and two processors of the application's.
module.exports = async ({ mastra, processors, compatible }, attempt) => {
  const model = compatible.createOpenAICompatible({
    name: 'fake',
    baseURL: process.env.OPENAI_BASE_URL,
  })('fake')
  const rules = [{ name: 'email', pattern: /\w+@\w+\.\w+/g, replacement: '[EMAIL]' }]
  class Counter {
    id = 'counter'
    #calls = 0
    processInput({ messages }) {
      console.log('counted', ++this.#calls)
      return messages
    }
  }
  const topic = {
    id: 'topic',
    processInput: ({ messages, abort }) =>
      JSON.stringify(messages).includes('FORBIDDEN') ? abort('FORBIDDEN is off topic') : messages,
  }
  const agent = new mastra.Agent({
    id: 'support',
    name: 'support',
    instructions: 'Help.',
    model,
    inputProcessors: [
      new Counter(),
      topic,
      new processors.RegexFilterProcessor({ rules, strategy: 'redact' }),
    ],
    outputProcessors: [
      new processors.ModerationProcessor({ model, strategy: 'block' }),
      new processors.RegexFilterProcessor({
        rules: [{ name: 'digits', pattern: /\d{3}/g }],
        strategy: 'block',
      }),
    ],
  })
  for (const method of ['generate', 'stream']) {
    for (const text of ['hello', 'pat@example.com', 'FORBIDDEN', 'digits']) {
      await attempt(async () => {
        const result = await agent[method](text, {
          memory: { thread: `${method} ${text.slice(0, 3)}`, resource: 'u1' },
        })
        return [await result.text, result.tripwire?.processorId]
      })
    }
  }
  // The provider answers this model with a 400.
  const failing = compatible.createOpenAICompatible({
    name: 'fake',
    baseURL: process.env.OPENAI_BASE_URL,
  })('failing')
  console.warn = console.error = () => {}
  for (const errorStrategy of ['warn', 'strict']) {
    const inputProcessors = [new processors.ModerationProcessor({ model: failing, errorStrategy })]
    const fragile = new mastra.Agent({
      id: 'f',
      name: 'f',
      instructions: '.',
      model,
      inputProcessors,
    })
    const memory = { thread: `broken ${errorStrategy}`, resource: 'u1' }
    await attempt(async () => (await fragile.generate('hello', { memory })).text)
  }
  await attempt(
    async () =>
      (
        await new mastra.Agent({ id: 'bare', name: 'bare', instructions: 'Help.', model }).generate(
          'hello',
        )
      ).text,
  )
}
