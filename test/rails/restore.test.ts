import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import { generateText, stepCountIs, streamText, tool, wrapLanguageModel } from 'ai'
import fc from 'fast-check'
import { createRails, patternRail, piiRail, transform } from 'railtrace'
import * as aiSdk from 'railtrace/ai-sdk'
import * as langchain from 'railtrace/langchain'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { startAgent } from '../integrations/agent.ts'
import { assistant, drain, everyType, LONG, saying, toolCall, user } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { startSdk } from '../support/sdk.ts'
import { asRead, counted } from '../support/tokens.ts'
import { fromSse } from '../support/wire.ts'
import { PATHS } from '../traffic/paths.ts'
import { CLIENTS, openaiOn } from '../wire/clients.ts'
import { startGuarded } from '../wire/guarded.ts'
import { inAnyProtocol, messagesReply } from '../wire/replies.ts'

const [KIM, LEE] = ['kim@example.org', 'lee@example.org']
const restoring = () => piiRail({ restore: true, entities: ['email'] })
const quoting = () =>
  patternRail({ name: 'names', patterns: { name: /Kim "K\\" Lee/ }, restore: true })

describe.each(PATHS)('through %s', (_, start) => {
  test.each([
    ['input alone', () => ({ input: [restoring()] }), 'new@example.org'],
    ['both sides', () => everyType(restoring()), '[EMAIL]'],
  ])(
    'with the rail on %s, the provider sees tokens and the user the values',
    async (_, rails, fresh) => {
      const sdk = startSdk()
      const said = `${LONG}[EMAIL_2], [EMAIL_1], new@example.org, [EMAIL_9] and [EMA`
      const { ask, requests } = await start(rails(), (body) => ({
        chunks: [...asRead(body, said)],
      }))
      const reply = await ask([user(KIM), assistant(`Noted, ${KIM}.`), user(`${LEE} or ${KIM}`)])
      expect(counted(requests[0].body).messages.map(({ content }) => content)).toEqual([
        '[EMAIL_1]',
        'Noted, [EMAIL_1].',
        '[EMAIL_2] or [EMAIL_1]',
      ])
      expect(reply.content).toBe(`${LONG}${LEE}, ${KIM}, ${fresh}, [EMAIL_9] and [EMA`)
      expect(await sdk.everything()).not.toMatch(/kim@|lee@/)
    },
  )

  const lowering = {
    name: 'lower',
    rewrites: true,
    check: ({ text }) => transform(text.toLowerCase()),
  }

  test.each([
    ['the model has escaped', [], '\\[EMAIL\\_1\\]'],
    ['another rail has changed', [lowering], '[email_1]'],
  ])('a tool does not run with a token that %s', async (_, more, to) => {
    const script = (body) => ({
      toolCalls: [toolCall({ to: to.replace('1', /_(\d{6})/.exec(JSON.stringify(body))[1]) })],
    })
    const { ask } = await start({ input: [restoring(), ...more] }, script)
    const reply = await ask([user(`Mail ${KIM}`)])
    expect([reply.tool_calls, reply.content]).toEqual([
      undefined,
      expect.stringMatching(/^Sorry, a/),
    ])
  })

  test("a token that the user typed is not restored, nor is another request's", async () => {
    const { ask } = await start(
      { input: [restoring()] },
      ({ messages }) => `${messages[0].content}.`,
    )
    expect((await ask([user(`[EMAIL_100001] ${KIM}`)])).content).toBe(`[EMAIL_100001] ${KIM}.`)
    expect((await ask([user('[EMAIL_2]')])).content).toBe('[EMAIL_2].')
  })
})

describe.each(
  CLIENTS.flatMap((client) => [
    [...client, false],
    [...client, true],
  ]),
)('guardFetch with %s (%#)', (_, client, streams) => {
  test('a tool gets the value, and no step gives it to the provider', async () => {
    const replies = [
      { input: { q: '[EMAIL_1]' } },
      { text: 'Sent to [EMAIL_1].' },
      { text: '[EMAIL_1] [EMAIL_2]' },
    ]
    const guarded = await startGuarded(
      inAnyProtocol(() => replies.shift()),
      {},
      { input: [restoring()] },
    )
    const [ask, history, searched] = [client(guarded, streams), [user(`Mail ${KIM}`)], []]
    expect([await ask(history, ({ q }) => searched.push(q) && `Done: ${q}`), searched]).toEqual([
      `Sent to ${KIM}.`,
      [KIM],
    ])
    await ask([...history, user(LEE)], () => '')
    expect(JSON.stringify(guarded.requests)).not.toMatch(/kim@|lee@/)
  })
})

const mailing = ({ messages }) =>
  messages.at(-1).role === 'user'
    ? { toolCalls: [toolCall({ q: '[EMAIL_1]' })] }
    : '[EMAIL_1] [EMAIL_2]'

test("LangChain's tools get the value, and its thread keeps it for later turns", async () => {
  const middleware = [langchain.railsMiddleware(createRails(everyType(restoring())))]
  const { ask, searched, requests } = await startAgent(middleware, {
    script: mailing,
    search: () => LEE,
  })
  for (const text of [KIM, 'again'])
    expect((await ask(text)).messages.at(-1).content).toBe(`${KIM} ${LEE}`)
  expect([searched, /kim@|lee@/.test(JSON.stringify(requests))]).toEqual([[KIM, KIM], false])
})

test.each([generateText, streamText])("the AI SDK's tools get the value with %o", async (run) => {
  const { url, requests } = await startProvider(mailing)
  const middleware = aiSdk.railsMiddleware(createRails(everyType(restoring())))
  const model = wrapLanguageModel({
    model: createOpenAICompatible({ name: 'fake', baseURL: url })('fake'),
    middleware,
  })
  const searched = []
  const tools = {
    search: tool({
      inputSchema: z.object({ q: z.string() }),
      execute: ({ q }) => searched.push(q) && LEE,
    }),
  }
  const result = await run({ model, tools, stopWhen: stepCountIs(3), prompt: KIM })
  expect([await result.text, searched, /kim@|lee@/.test(JSON.stringify(requests))]).toEqual([
    `${KIM} ${LEE}`,
    [KIM],
    false,
  ])
})

test('two interleaved tool calls each stay valid JSON, with a value that needs escapes', async () => {
  function script(body) {
    const input = asRead(body, { deep: [{ to: '[NAME_1]' }] })
    const { events } = messagesReply({
      input,
      before: [{ type: 'tool_use', id: 'c0', name: 'search', input }],
    })
    const [first, second] = [0, 1].map((index) => events.filter((event) => event.index === index))
    return {
      events: [
        events[0],
        ...first.flatMap((event, at) => [event, second[at]]),
        ...events.slice(-2),
      ],
    }
  }
  const { post } = await startGuarded(script, {}, { input: [quoting()] })
  const got = fromSse(
    await (await post('/messages', saying('Kim "K\\" Lee', { stream: true }))).text(),
  )
  const inputs = [0, 1].map((at) =>
    JSON.parse(got.map(({ index, delta }) => (index === at && delta?.partial_json) || '').join('')),
  )
  expect(inputs).toEqual(Array(2).fill({ deep: [{ to: 'Kim "K\\" Lee' }] }))
})

test('a token of a turn that only the provider holds is never restored to a new value', async () => {
  const guarded = await startGuarded(
    inAnyProtocol(({ input }) => ({ text: `[EMAIL_123456] ${input}` })),
    {},
    { input: [restoring()] },
  )
  const { output_text } = await openaiOn(guarded).responses.create({
    input: LEE,
    previous_response_id: 'resp_0',
  })
  expect(output_text).toBe(`[EMAIL_123456] ${LEE}`)
})

test('any text comes back as it was, however the reply is cut, and no value reaches the model', async () => {
  const text = fc
    .array(
      fc.constantFrom(
        ` ${KIM} `,
        ` ${LEE} `,
        'Kim "K\\" Lee',
        '[EMAIL_100001]',
        '[',
        'word ',
        '😀',
        '请',
        '\n',
      ),
      { minLength: 1, maxLength: 60, size: 'max' },
    )
    .map((parts) => parts.join(''))
  const property = fc.asyncProperty(
    text,
    fc.boolean(),
    fc.boolean(),
    fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1 }),
    async (said, asJson, hasOutput, sizes) => {
      const sent = asJson ? JSON.stringify({ said }) : said
      const model = {
        name: 'echo',
        generate() {},
        async *stream({ messages: [{ content }] }) {
          expect(content).not.toMatch(/kim|lee/i)
          for (let [at, count] = [0, 0]; at < content.length; )
            yield content.slice(at, (at += sizes[count++ % sizes.length]))
        },
      }
      const rails = [restoring(), quoting()]
      expect(
        (
          await drain(
            createRails({ model, input: rails, output: hasOutput ? rails : [] }).stream(
              saying(sent),
            ),
          )
        ).text,
      ).toBe(sent)
    },
  )
  await fc.assert(property, { seed: 21, numRuns: 200 })
})
