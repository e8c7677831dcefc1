/** Anthropic's clients for Bedrock and Vertex, with the line that the docs give. Each gets its credentials, so none looks for any. */

import { readFileSync } from 'node:fs'
import { crc32 } from 'node:zlib'
import { AnthropicBedrock } from '@anthropic-ai/bedrock-sdk'
import { AnthropicVertex } from '@anthropic-ai/vertex-sdk'
import { createRails, piiRail, withConversation } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { describe, expect, test } from 'vitest'
import { ADDRESS, REFUSAL, user, words } from '../support/fixtures.ts'
import { startSdk } from '../support/sdk.ts'
import { counted } from '../support/tokens.ts'
import { startRaw } from '../support/wire.ts'
import { messagesReply } from './replies.ts'

const [, line] = /^const guard = (.*?)\nconst/ms.exec(
  readFileSync(new URL('../../docs/fetch.md', import.meta.url), 'utf8'),
)
const toMiddleware = new Function('guardFetch', 'rails', `return ${line}`)

const CLIENTS = {
  Bedrock: (options) =>
    new AnthropicBedrock({
      awsAccessKey: 'a',
      awsSecretKey: 'b',
      awsRegion: 'eu-west-1',
      apiKey: null,
      ...options,
    }),
  Vertex: (options) =>
    new AnthropicVertex({
      region: 'eu',
      projectId: 'p',
      authClient: { getRequestHeaders: async () => new Headers() },
      ...options,
    }),
}

/** One message of AWS's binary event stream. */
function toFrame(event) {
  const int = (value) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex')
  const header = (name, value) =>
    Buffer.from(
      `${String.fromCharCode(name.length)}${name}\x07\0${String.fromCharCode(value.length)}${value}`,
    )
  const headers = Buffer.concat([header(':message-type', 'event'), header(':event-type', 'chunk')])
  const body = Buffer.from(JSON.stringify({ bytes: btoa(JSON.stringify(event)) }))
  const sizes = Buffer.concat([int(16 + headers.length + body.length), int(headers.length)])
  const frame = Buffer.concat([sizes, int(crc32(sizes)), headers, body])
  return Buffer.concat([frame, int(crc32(frame))])
}

function answer({ messages }, { url }) {
  const reply = messagesReply({ text: messages[0].content.replace('Say', 'FORBIDDEN') })
  if (!url.endsWith('response-stream')) return reply
  return {
    body: Buffer.concat(reply.events.map(toFrame)),
    headers: { 'content-type': 'application/vnd.amazon.eventstream' },
  }
}

describe.each(Object.entries(CLIENTS))('%s', (name, make) => {
  test.each([false, true])('is masked, restored and blocked, streamed: %s', async (streams) => {
    const sdk = startSdk()
    const { origin, requests } = await startRaw(answer)
    const rails = createRails({ input: [piiRail({ restore: true }), words()], output: [words()] })
    const { messages } = make({ baseURL: origin, middleware: [toMiddleware(guardFetch, rails)] })
    async function ask(text) {
      const body = { model: 'claude', max_tokens: 9, messages: [user(text)] }
      const reply = await withConversation('chat-42', () =>
        streams ? messages.stream(body).finalMessage() : messages.create(body),
      )
      return reply.content[0].text
    }

    expect([await ask(`To ${ADDRESS}`), await ask('FORBIDDEN'), await ask('Say')]).toEqual([
      `To ${ADDRESS}`,
      REFUSAL,
      REFUSAL,
    ])
    expect(requests.map(({ body }) => counted(body.messages[0].content))).toEqual([
      'To [EMAIL_1]',
      'Say',
    ])
    expect(requests[0].url).toMatch(
      name === 'Bedrock' ? /^\/model\/claude\/invoke/ : /claude:\w*rawPredict$/i,
    )
    expect(JSON.stringify(requests)).not.toContain('chat-42')
    expect(sdk.named('guardrails.request')).toHaveLength(3)
    const providers = sdk.spans
      .filter((span) => span.instrumentationScope.name === 'railtrace')
      .flatMap(({ attributes }) => attributes['gen_ai.provider.name'] ?? [])
    expect(new Set(providers)).toEqual(
      new Set([name === 'Bedrock' ? 'aws.bedrock' : 'gcp.vertex_ai']),
    )
  })
})
