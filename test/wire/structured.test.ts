import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import { generateText, Output, wrapLanguageModel } from 'ai'
import { createRails, RailsBlockedError } from 'railtrace'
import { railsMiddleware } from 'railtrace/ai-sdk'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { REFUSAL, toArray, user, WITHHELD, words } from '../support/fixtures.ts'
import { anthropicOn, openaiOn } from './clients.ts'
import { startGuarded } from './guarded.ts'
import { inAnyProtocol } from './replies.ts'

const start = () => startGuarded(inAnyProtocol(() => ({ text: '{"a":"FORBIDDEN"}' })))

describe.each(['FORBIDDEN', 'hi'])(
  'a request for JSON that says %s is refused with no text to parse',
  (said) => {
    const messages = [user(said)]

    test('in chat', async () => {
      const guarded = await start()
      const { completions } = openaiOn(guarded).chat
      const body = { messages, response_format: { type: 'json_object' } }
      const [{ message }] = (await completions.create(body)).choices
      const deltas = (await toArray(await completions.create({ ...body, stream: true }))).map(
        ({ choices }) => choices[0].delta,
      )
      expect(message).toMatchObject({ content: null, refusal: REFUSAL })
      expect(
        ['content', 'refusal'].map((key) => deltas.map((delta) => delta[key] ?? '').join('')),
      ).toEqual(['', REFUSAL])
    })

    test('in Responses', async () => {
      const { responses } = openaiOn(await start())
      const body = { input: said, text: { format: { type: 'json_object' } } }
      for (const { output } of [
        await responses.create(body),
        await responses.stream(body).finalResponse(),
      ])
        expect(output.flatMap(({ content }) => content)).toMatchObject([
          { type: 'refusal', refusal: REFUSAL },
        ])
    })

    test('in Messages', async () => {
      const client = anthropicOn(await start()).messages
      const format = { type: 'json_schema', schema: { type: 'object' }, parse: JSON.parse }
      const body = { model: 'fake', max_tokens: 9, messages, output_config: { format } }
      expect(await client.parse(body)).toMatchObject({
        parsed_output: null,
        stop_details: { explanation: REFUSAL },
      })
      const events = await toArray(await client.create({ ...body, stream: true }))
      expect(events.filter(({ delta }) => delta?.text)).toEqual([])
    })

    test("in the AI SDK's middleware", async () => {
      const model = wrapLanguageModel({
        model: createOpenAICompatible({
          name: 'fake',
          baseURL: (await start()).url,
          supportsStructuredOutputs: true,
        })('fake'),
        middleware: railsMiddleware(createRails({ input: [words()], output: [words()] })),
      })
      const output = Output.object({ schema: z.object({ a: z.string() }) })
      await expect(generateText({ model, messages, output })).rejects.toBeInstanceOf(
        RailsBlockedError,
      )
    })
  },
)

test('a refusal in that form is known when it comes back', async () => {
  const guarded = await startGuarded(
    inAnyProtocol(() => ({ text: 'Hi.' })),
    {},
    { input: [{ name: 'own', check: words().check }] },
  )
  const messages = [
    user('FORBIDDEN'),
    { role: 'assistant', content: null, refusal: REFUSAL },
    user('hi'),
  ]
  await openaiOn(guarded).chat.completions.create({ messages })
  expect(guarded.requests[0].body.messages[0]).toEqual(user(WITHHELD))
})
