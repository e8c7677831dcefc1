// Calls the providers' clients in every way that has to keep working. The prompt picks the reply.
module.exports = async ({ openai, anthropic, bedrock, railtrace }, attempt) => {
  const baseURL = process.env.PROVIDERS_URL
  const step = (name, run) => attempt(() => railtrace.withConversation(name, run))
  const say = (content, more) => ({
    model: 'fake',
    max_tokens: 9,
    messages: [{ role: 'user', content }],
    ...more,
  })
  const read = async (stream) => {
    const items = []
    for await (const item of await stream) items.push(item)
    return items
  }

  const client = new openai.OpenAI({ baseURL, apiKey: 'none', maxRetries: 1 })
  const chat = client.chat.completions
  const helpers = chat.parse ? chat : client.beta.chat.completions
  await step('plain', () => chat.create(say('plain')))
  await step('plain stream', () => read(chat.create(say('plain', { stream: true }))))
  await step('azure', () => chat.create(say('azure')))
  await step('azure filtered', () => read(chat.create(say('azure filtered', { stream: true }))))
  await step('azure prompt', () => chat.create(say('azure prompt')))
  await step('finish', async () => (await chat.create(say('finish')).withResponse()).data)
  await step('inline', () => chat.create(say('inline')))
  await step('parse', () => helpers.parse(say('refusal')))
  await step('helper', () => helpers.stream(say('refusal')).finalMessage())
  await step('tee', async () =>
    Promise.all((await chat.create(say('refusal', { stream: true }))).tee().map(read)),
  )
  await step('raw', async () => (await chat.create(say('refusal')).asResponse()).json())
  await step('retry', () => chat.create(say('retry')))
  await step('abort', () => chat.create(say('refusal'), { signal: AbortSignal.abort() }))
  await step('responses', () => client.responses.create({ model: 'fake', input: 'refusal' }))
  await step('responses stream', () =>
    read(client.responses.create({ model: 'fake', input: 'refusal', stream: true })),
  )
  await step('moderation', () => client.moderations.create({ input: 'sk-1' }))
  await step('paired', () =>
    railtrace.withRoundTrip(async () => [
      await client.moderations.create({ input: 'hi' }),
      await chat.create(say('plain')),
      await client.moderations.create({ input: 'sk-1' }),
    ]),
  )

  const { messages } = new anthropic.Anthropic({ baseURL, apiKey: 'none' })
  await step('anthropic plain', () => messages.create(say('plain')))
  await step('anthropic', async () => (await messages.create(say('refusal')).withResponse()).data)
  await step('anthropic stream', () => messages.stream(say('refusal')).finalMessage())
  await step('anthropic raw', async () =>
    (await messages.create(say('refusal')).asResponse()).json(),
  )

  const aws = new bedrock.BedrockRuntimeClient({
    endpoint: process.env.BEDROCK_URL,
    region: 'us-east-1',
    credentials: { accessKeyId: 'none', secretAccessKey: 'none' },
  })
  const converse = (text) => ({
    modelId: 'fake',
    messages: [{ role: 'user', content: [{ text }] }],
    guardrailConfig: { guardrailIdentifier: 'g1', guardrailVersion: '1' },
  })
  const apply = {
    guardrailIdentifier: 'g1',
    guardrailVersion: '1',
    source: 'OUTPUT',
    content: [{ text: { text: 'hi' } }],
  }
  await step('bedrock plain', () => aws.send(new bedrock.ConverseCommand(converse('plain'))))
  await step('converse', () => aws.send(new bedrock.ConverseCommand(converse('traced'))))
  await step('converse stream', async () =>
    read((await aws.send(new bedrock.ConverseStreamCommand(converse('traced')))).stream),
  )
  await step('converse untraced', () => aws.send(new bedrock.ConverseCommand(converse('untraced'))))
  await step(
    'apply',
    () =>
      new Promise((resolve) =>
        aws.send(new bedrock.ApplyGuardrailCommand(apply), (...results) => resolve(results)),
      ),
  )
  aws.destroy()
}
