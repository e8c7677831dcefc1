// A call of the openai client that has no verdict, and so one span, with and without the patch, on loopback.
import { once } from 'node:events'
import { createServer } from 'node:http'
import * as openai from 'openai'
import { RailsInstrumentation, withConversation } from 'railtrace'
import { interleave, report, startTracing } from './measure.mjs'

const CALLS = 100
const choice = (fields) => JSON.stringify({ id: 'r1', choices: [{ index: 0, ...fields }] })
const WHOLE = choice({ message: { role: 'assistant', content: 'Hello.' }, finish_reason: 'stop' })
const STREAMED = `${`data: ${choice({ delta: { content: 'word ' } })}\n\n`.repeat(50)}data: [DONE]\n\n`

const server = createServer((request, response) => {
  const streams = request.url.includes('streamed')
  response.setHeader('content-type', streams ? 'text/event-stream' : 'application/json')
  request.resume().on('end', () => response.end(streams ? STREAMED : WHOLE))
})
await once(server.listen(0, '127.0.0.1'), 'listening')
startTracing()
const instrumentation = new RailsInstrumentation({ libraries: { openai } })

for (const kind of ['whole', 'streamed']) {
  const { chat } = new openai.OpenAI({
    baseURL: `http://127.0.0.1:${server.address().port}/${kind}`,
    apiKey: 'none',
  })
  const stream = kind === 'streamed'
  const calling = (switchTo) => async () => {
    instrumentation[switchTo]()
    for (let count = 0; count < CALLS; count++) {
      const reply = await chat.completions.create({ model: 'fake', messages: [], stream })
      if (stream) for await (const _ of reply);
    }
  }
  console.log(`The openai client: ${kind}`)
  const results = await withConversation('c1', () =>
    interleave(
      { plain: calling('disable'), patched: calling('enable') },
      { rounds: 51, warmUp: 10 },
    ),
  )
  for (const { name, ms, ratio } of results)
    report(
      name,
      `${((ms * 1000) / CALLS).toFixed(0)} µs`,
      ratio,
      name === 'patched' ? { atMost: 1.1 } : {},
    )
}
server.close().closeAllConnections()
