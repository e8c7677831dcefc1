import { connect } from 'node:net'
import { text } from 'node:stream/consumers'
import { createRails } from 'railtrace'
import { createHandler } from 'railtrace/server'
import { expect, test, vi } from 'vitest'
import { gate, saying } from '../support/fixtures.ts'
import { posting } from '../support/wire.ts'
import { startServer } from './serve-handler.ts'

const MiB = 2 ** 20

function start(answered) {
  const generate = async () => ({ message: { content: (await answered) ?? 'ok' } })
  const handler = createHandler(createRails({ model: { name: 'fake', generate } }))
  const send = (init) => handler(new Request('http://127.0.0.1/v1/chat/completions', init))
  return {
    ask: async (body) => (await send(posting(body))).status,
    /** Declares `length` bytes, and sends what `write` is given. */
    upload(length) {
      const { readable, writable } = new TransformStream()
      const writer = writable.getWriter()
      const init = { ...posting('', { 'content-length': length }), body: readable, duplex: 'half' }
      return { answer: send(init), write: (size) => writer.write(new Uint8Array(size).fill(32)) }
    },
  }
}

function stopTheClock() {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] })
}

test.each([
  ['nested arrays', `${'['.repeat(60)}${']'.repeat(60)}`],
  ['nested objects', `${'{"a":'.repeat(60)}1${'}'.repeat(60)}`],
])('%s count as values', async (_, item) => {
  const body = (count) =>
    `{"messages":[{"role":"user","content":"hi"}],"x":[${Array(count).fill(item)}]}`
  expect([await start().ask(body(5000)), await start().ask(body(4000))]).toEqual([413, 200])
})

test('values count against the budget, since they take more memory than their bytes', async () => {
  const { opened, open } = gate()
  const { ask } = start(opened)
  const statuses = Array.from({ length: 25 }, () =>
    ask(saying('hi', { x: Array(240_000).fill({}) })),
  )
  expect(await Promise.race(statuses)).toBe(503)
  open('ok')
  expect(await Promise.all(statuses)).toContain(200)
})

test('bytes that never came hold none of the budget, and their uploads end with a 408', async () => {
  stopTheClock()
  const { ask, upload } = start()
  const uploads = [...Array(10).fill(16 * MiB), ...Array(600).fill(64 * 1024)].map(upload)
  await Promise.all(uploads.map(({ write }) => write(1)))
  expect([await ask(saying('x'.repeat(2000))), await ask(saying('x'.repeat(100_000)))]).toEqual([
    200, 200,
  ])
  vi.advanceTimersByTime(10_000)
  const answers = await Promise.all(uploads.map(({ answer }) => answer))
  expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([408]))
})

test('an upload goes on while it makes headway, and a trickle does not count', async () => {
  stopTheClock()
  const { answer, write } = start().upload(MiB)
  let status
  void answer.then((response) => (status = response.status))
  for (const [size, expected] of [
    [100_000, undefined],
    [100_000, undefined],
    [1, 408],
  ]) {
    await write(size)
    await new Promise(setImmediate)
    await vi.advanceTimersByTimeAsync(9000)
    await new Promise(setImmediate)
    expect(status).toBe(expected)
  }
})

test('a client that writes its whole body before it reads gets the refusal, and keeps its connection', async () => {
  const { url } = await startServer()
  const socket = connect(new URL(url).port, '127.0.0.1')
  const head = 'host: a\r\ncontent-type: application/json\r\ntransfer-encoding: chunked'
  const chunks = `100000\r\n${'x'.repeat(2 ** 20)}\r\n`.repeat(22)
  socket.write(`POST /v1/checks HTTP/1.1\r\n${head}\r\n\r\n${chunks}0\r\n\r\n`)
  socket.write('GET /healthz HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n')
  expect((await text(socket)).match(/HTTP\/1\.1 \d+/g)).toEqual(['HTTP/1.1 413', 'HTTP/1.1 200'])
})
