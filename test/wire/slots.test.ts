import { allow, createRails } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { expect, test, vi } from 'vitest'
import { gate, saying } from '../support/fixtures.ts'
import { posting, startProxy, toSse } from '../support/wire.ts'
import { chatReply } from './replies.ts'

const URL = 'http://127.0.0.1/v1/chat/completions'

test.each([
  [false, 'enforce'],
  [true, 'enforce'],
  [true, 'monitor'],
])(
  '300 calls wait for a silent provider, and all are served (stream: %s, %s)',
  async (stream, mode) => {
    const { opened, open } = gate()
    const own = { name: 'own', mode, check: async () => allow() }
    const provider = vi.fn(async () => {
      const { body, events } = chatReply({ text: 'Hi.' })
      const text = stream ? toSse(events) : JSON.stringify(body)
      const slow = new ReadableStream({
        async pull(controller) {
          await opened
          controller.enqueue(Buffer.from(text))
          controller.close()
        },
      })
      return new Response(slow, {
        headers: { 'content-type': stream ? 'text/event-stream' : 'application/json' },
      })
    })
    const rails = createRails({
      input: [own],
      output: [own],
      queue: { concurrency: 2, maxWaiting: 0 },
    })
    const fetch = guardFetch(rails, { fetch: provider })
    const replies = []
    for (let count = 1; count <= 300; count++) {
      replies.push(
        fetch(URL, posting(saying('hi', { stream }))).then((response) => response.text()),
      )
      await new Promise(setImmediate)
    }
    expect(provider).toHaveBeenCalledTimes(300)
    expect((await rails.check(saying('hi'))).status).toBe('passed')
    open()
    expect((await Promise.all(replies)).filter((text) => !text.includes('Hi.'))).toEqual([])
  },
)

test("a server's checks are answered while its provider is silent", async () => {
  const { opened, open } = gate()
  const queue = { concurrency: 1, maxWaiting: 0 }
  const { post, requests } = await startProxy(
    { input: [{ name: 'own', check: allow.bind(null, undefined) }], queue },
    () => opened,
  )
  const waiting = post(saying('hi'))
  await vi.waitFor(() => expect(requests).toHaveLength(1))
  expect((await post(saying('hi'), {}, '/v1/checks')).status).toBe(200)
  open(chatReply({ text: 'Hi.' }))
  expect((await waiting).status).toBe(200)
})
