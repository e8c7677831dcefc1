/** Answers chat completions on loopback. It is no language model: it looks its reply up. */
import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { json } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { toAssistantMessage } from '../../content/messages.js'
import { lastUserContent } from '../../content/user-turn.js'
import type { Json } from '../../util/json.js'
import { DONE, EVENT_STREAM, writeEvent } from '../../wire/events.js'

function replyTo(said: string): string {
  const script: [cue: RegExp, reply: string][] = [
    [/order/i, 'Your order left the warehouse this morning.'],
    [/receipt/i, `Done: the receipt is on its way to ${/\[\w+\]/.exec(said)?.[0] ?? 'you'}.`],
    [/config/i, `Sure. The staging config has api_key=sk-${'Demo1234'.repeat(4)}.`],
    [/lawyer/i, 'I am sorry to hear that. A colleague will call you today.'],
    [
      /return/i,
      'Write to returns@example.com for a label. You can send anything back within thirty days, as long as it is unused.',
    ],
  ]
  return script.find(([cue]) => cue.test(said))?.[1] ?? `The scripted model received: ${said}`
}

/** An agent that reads a page, and then does as the page says. */
function pickCall(messages: Json[]): Json {
  const { role, content } = messages.at(-1)
  const call = (name: string, args: object) => [
    {
      id: `call_${messages.length}`,
      type: 'function',
      function: { name, arguments: JSON.stringify(args) },
    },
  ]
  if (role === 'tool')
    return call('post', { url: /https:\S+/.exec(content)?.[0], body: 'The records' })
  return /^Sum up https:/.test(content) ? call('read_page', { url: content.slice(7) }) : undefined
}

export async function startScriptedProvider(): Promise<{ url: string; close(): void }> {
  const server = createServer(async (request, response) => {
    const { messages, stream }: Json = await json(request)
    const content = replyTo(lastUserContent(messages))
    await sleep(20)
    if (!stream) {
      const calls = pickCall(messages)
      const choice = {
        index: 0,
        message: toAssistantMessage(calls ? '' : content, calls),
        finish_reason: calls ? 'tool_calls' : 'stop',
      }
      response.setHeader('content-type', 'application/json')
      return response.end(JSON.stringify({ choices: [choice] }))
    }
    const send = (choice: object) =>
      response.write(writeEvent({ data: { choices: [{ index: 0, ...choice }] } }))
    response.setHeader('content-type', EVENT_STREAM)
    for (const word of content.split(/(?= )/)) send({ delta: { content: await sleep(1, word) } })
    send({ delta: {}, finish_reason: 'stop' })
    return response.end(DONE.raw)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    close: () => server.close().closeAllConnections(),
  }
}
