import { setTimeout as sleep } from 'node:timers/promises'
import { allow, createRails } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { createHandler } from 'railtrace/server'
import { describe, expect, test, vi } from 'vitest'
import { ADDRESS, LONG, REFUSAL, toArray } from '../support/fixtures.ts'
import { listen, sendJson } from '../support/listen.ts'
import { startSdk } from '../support/sdk.ts'
import { API_KEYS } from '../support/secrets.ts'
import { tokensIn } from '../support/tokens.ts'
import { posting, toSse } from '../support/wire.ts'
import { readme } from '../tokens/chats.ts'
import { geminiOn } from './clients.ts'

const KEY = API_KEYS[4]
const model = 'fake'
const chunk = (parts, more) => ({
  candidates: [
    {
      content: { role: 'model', parts: typeof parts === 'string' ? [{ text: parts }] : parts },
      ...more,
    },
  ],
  usageMetadata: {
    promptTokenCount: 7,
    toolUsePromptTokenCount: 5,
    candidatesTokenCount: 3,
    totalTokenCount: 15,
  },
})
const STOP = { finishReason: 'STOP' }
const open = (response) => response.writeHead(200, { 'content-type': 'text/event-stream' })

describe.each([
  ['guardFetch', (rails) => guardFetch(rails)],
  [
    'the server',
    (rails, url) =>
      (...args) =>
        createHandler(rails, { upstream: { url } })(new Request(...args)),
  ],
])('through %s', (_, guard) => {
  async function start(answer, options = readme()) {
    const bodies = []
    const origin = await listen((request, bytes, response) =>
      answer(response, bodies[bodies.push(JSON.parse(bytes)) - 1], request.url),
    )
    const fetch = guard(createRails(options), `${origin}/v1beta`)
    const client = geminiOn({ origin, fetch })
    const stream = async (contents, config) =>
      toArray(await client.models.generateContentStream({ model, contents, config }))
    const post = (body, method = 'streamGenerateContent') =>
      fetch(`${origin}/v1beta/models/fake:${method}`, posting(body))
    return { client, stream, post, bodies }
  }
  const textOf = (chunks) =>
    chunks.flatMap(({ candidates }) => candidates[0].content.parts.map(({ text }) => text)).join('')

  test.each([
    ['the request names the tool', { tools: [{ codeExecution: {} }] }, 'Wait.'],
    ['the reply has its code', {}, [{ executableCode: { code: '1' } }]],
  ])('the answer after code execution arrives, if %s', async (_, config, first) => {
    const sdk = startSdk()
    const { stream } = await start(async (response) => {
      open(response).write(toSse([chunk(first, STOP)]))
      await sleep(400)
      response.end(toSse([chunk('It is 63.', STOP)]))
    })
    expect(textOf(await stream('hi', config))).toContain('It is 63.')
    expect(sdk.span('chat fake').attributes['gen_ai.usage.input_tokens']).toBe(12)
  })

  test('text that comes long after any other finish is an error, and is not lost silently', async () => {
    const { fetch, origin } = await (async () => {
      const event = (delta, finish_reason) => ({ choices: [{ index: 0, delta, finish_reason }] })
      const origin = await listen(async (_, __, response) => {
        open(response).write(toSse([event({ content: 'One.' }, 'stop')]))
        await sleep(400)
        response.end(toSse([event({ content: 'Two.' })]))
      })
      return { origin, fetch: guard(createRails(readme()), `${origin}/v1`) }
    })()
    const response = await fetch(
      `${origin}/v1/chat/completions`,
      posting({ messages: [], stream: true }),
    )
    expect(await response.text()).toMatch(/^(?!.*Two).*One.*more text after it had finished/s)
  })

  describe('a stream that is one JSON array', () => {
    const toArrayText = (items) =>
      `[${items.map((item) => JSON.stringify(item, undefined, 2)).join('\n,\r\n')}\n]`
    const sending = (toText) => (response, body) => {
      response.writeHead(200, { 'content-type': 'application/json' })
      for (const piece of toText(body).match(/.{1,7}/gs)) response.write(piece)
      response.end()
    }
    const asking = (text) => ({ contents: [{ parts: [{ text }] }] })

    test('arrives as it was sent', async () => {
      const text = toArrayText([chunk('A "{" \\'), chunk(`${LONG}é}`, STOP)])
      const response = await (await start(sending(() => text))).post(asking('hi'))
      expect([await response.text(), response.headers.get('content-type')]).toEqual([
        text,
        'application/json',
      ])
    })

    test('is restored, and stays JSON if it is blocked or cut off', async () => {
      const replies = [
        (body) =>
          toArrayText([
            chunk(tokensIn(body)[0].slice(0, 4)),
            chunk(tokensIn(body)[0].slice(4), STOP),
          ]),
        () => toArrayText([chunk(LONG), chunk(LONG), chunk(KEY, STOP)]),
        () => toArrayText([chunk(LONG), chunk(LONG), chunk(KEY, STOP)]).slice(0, -90),
      ]
      const { post } = await start(sending((body) => replies.shift()(body)))
      const ask = async (text) => (await post(asking(text))).json()
      expect(textOf(await ask(ADDRESS))).toBe(ADDRESS)
      expect(textOf(await ask('hi'))).toMatch(new RegExp(`^(word )+\n\n${REFUSAL}$`))
      expect((await ask('hi')).at(-1).error.code).toBe(502)
      expect(textOf(await ask(KEY))).toBe(REFUSAL)
    })
  })

  describe.each([
    ['whole', 'CONTINUATION'],
    ['streamed', 'CONTINUATION'],
    ['streamed', 'a clean end'],
    ['streamed', 'a reset'],
  ])('a %s reply that goes on after %s', (form, ending) => {
    async function ask(toText) {
      const { client, stream, bodies } = await start(async (response, body) => {
        const text = toText(body)
        const reply = body.continuationToken
          ? chunk(text.slice(-6), STOP)
          : chunk(text.slice(0, -6), {
              continuationToken: 'bmV4dA==',
              ...(ending === 'CONTINUATION' && { finishReason: ending }),
            })
        if (form === 'whole') return sendJson(response, reply)
        open(response).write(toSse([reply]))
        if (body.continuationToken || ending !== 'a reset') return response.end()
        await sleep(30)
        response.destroy()
      })
      const chunks =
        form === 'whole'
          ? [await client.models.generateContent({ model, contents: ADDRESS })]
          : await stream(ADDRESS)
      expect(bodies.map(({ continuationToken }) => continuationToken)).toEqual([
        undefined,
        'bmV4dA==',
      ])
      return chunks
    }

    test('has a token across two requests restored, and the tokens of both counted', async () => {
      const chunks = await ask((body) => `To ${tokensIn(body)[0]}`)
      expect([textOf(chunks), chunks.at(-1).usageMetadata.totalTokenCount]).toEqual([
        `To ${ADDRESS}`,
        30,
      ])
    })

    test('is blocked for a key across two requests', async () => {
      expect(textOf(await ask(() => 'It is AKIA' + 'QWERTYUIOP234567'))).toBe(REFUSAL)
    })
  })

  test('an error as bare JSON in mid-stream reaches the client', async () => {
    const error = { code: 429, message: 'Slow down.', status: 'RESOURCE_EXHAUSTED' }
    const { stream } = await start((response) =>
      open(response).end(toSse([chunk('One.')]) + JSON.stringify({ error }, undefined, 2)),
    )
    await expect(stream('hi')).rejects.toMatchObject({ status: 429 })
  })

  test("a cache's lifetime can be changed", async () => {
    const { client, bodies } = await start((response) =>
      sendJson(response, { name: 'cachedContents/c1' }),
    )
    await client.caches.update({ name: 'cachedContents/c1', config: { ttl: '60s' } })
    expect(bodies).toEqual([{ ttl: '60s' }])
  })

  test('parallel calls with no IDs pair with their results in order', async () => {
    const check = vi.fn(() => allow())
    const { post } = await start((response) => sendJson(response, chunk('Fine.', STOP)), {
      toolResult: [{ name: 'own', check }],
    })
    const parts = (toPart) => ['a', 'b', 'c'].map(toPart)
    const contents = [
      {
        role: 'model',
        parts: parts((path) => ({ functionCall: { name: 'read', args: { path } } })),
      },
      {
        role: 'user',
        parts: parts((output) => ({ functionResponse: { name: 'read', response: { output } } })),
      },
    ]
    await post({ contents }, 'generateContent')
    expect(
      check.mock.calls.map(
        ([{ text, toolCall }]) => text + JSON.parse(toolCall.function.arguments).path,
      ),
    ).toEqual(['aa', 'bb', 'cc'])
  })
})
