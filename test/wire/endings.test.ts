import { createRails, piiRail } from 'railtrace'
import { createHandler } from 'railtrace/server'
import { expect, test } from 'vitest'
import { LONG, saying, words } from '../support/fixtures.ts'
import { listen } from '../support/listen.ts'
import { rawReply, startProvider, USAGE } from '../support/provider.ts'
import { fromSse, posting, toSse } from '../support/wire.ts'
import { startGuarded } from './guarded.ts'
import { chatReply, responsesReply } from './replies.ts'

test('a finished stream with no [DONE] gives its reply, and an error for text that comes later', async () => {
  let provider
  const url = await listen((_request, _body, response) => {
    provider = response.writeHead(200, { 'content-type': 'text/event-stream' })
    provider.write(toSse(chatReply({ text: 'Hello.' }).events.slice(0, -1)))
  })
  const { fetch, results } = await startGuarded()
  const response = await fetch(`${url}/chat/completions`, posting(saying('hi', { stream: true })))
  let text = ''
  for await (const bytes of response.body) {
    text += Buffer.from(bytes)
    if (!text.includes('"stop"') || provider.writableEnded) continue
    expect(results).toMatchObject([{ status: 'passed', content: 'Hello.' }])
    provider.end(
      toSse([{ choices: [{ delta: { content: 'FORBIDDEN' } }] }, { choices: [], usage: USAGE }]),
    )
  }
  expect(text).not.toContain('FORBIDDEN')
  expect(fromSse(text).slice(-2)).toMatchObject([
    { choices: [], usage: USAGE },
    { error: { message: expect.stringContaining('more text after it had finished') } },
  ])
})

test.each([
  { action: { type: 'type', text: 'FORBIDDEN' } },
  { actions: [{ type: 'type', text: 'FORBIDDEN' }] },
])('no event of a computer_call leaves before its verdict: %j', async (fields) => {
  const call = {
    type: 'computer_call',
    id: 'cu_1',
    call_id: 'call_1',
    status: 'completed',
    ...fields,
  }
  const harmless = JSON.parse(JSON.stringify(call).replace('FORBIDDEN', 'hello'))
  for (const reply of [{ before: [call] }, { before: [harmless], text: `${LONG}FORBIDDEN` }]) {
    const { post } = await startGuarded(() => responsesReply(reply))
    const text = await (await post('/responses', { input: 'hi', stream: true })).text()
    expect([text.includes('computer_call'), text.includes('content_filter')]).toEqual([false, true])
  }
})

test.each([
  [false, { id: 'c1', type: 'function', function: { name: 'now' } }],
  [true, { id: 'c1', type: 'function', function: { name: 'now' } }],
  [false, { type: 'function', function: { name: 'now', arguments: '{}' } }],
  [true, { type: 'function', function: { name: 'now', arguments: '{}' } }],
])('a tool call that lacks a field is passed on (stream: %s): %j', async (stream, call) => {
  const { model } = await startProvider(() => rawReply({ tool_calls: [{ index: 0, ...call }] }))
  for (const served of [model, { name: 'own', generate: (request) => model.generate(request) }]) {
    const rails = createRails({ model: served, toolCall: [words()], output: [piiRail()] })
    const request = new Request(
      'http://127.0.0.1/v1/chat/completions',
      posting(saying('hi', { stream })),
    )
    const response = await createHandler(rails)(request)
    expect([response.status, await response.text()]).toEqual([
      200,
      expect.stringContaining('"name":"now"'),
    ])
  }
})

test.each([{ n: 2 }, { logprobs: true }])('only openaiModel is asked for %j', async (params) => {
  const { model } = await startProvider()
  const ask = async (served) => {
    const request = new Request(
      'http://127.0.0.1/v1/chat/completions',
      posting(saying('hi', params)),
    )
    return (await createHandler(createRails({ model: served }))(request)).status
  }
  expect([await ask(model), await ask({ name: 'own', generate: model.generate })]).toEqual([
    200, 400,
  ])
})
