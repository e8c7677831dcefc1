/** The SDK builds the next request from each part's metadata. */
import { generateText, simulateReadableStream, streamText, wrapLanguageModel } from 'ai'
import { MockLanguageModelV4 } from 'ai/test'
import { createRails, piiRail } from 'railtrace'
import { railsMiddleware } from 'railtrace/ai-sdk'
import { expect, test } from 'vitest'
import { ADDRESS } from '../support/fixtures.ts'
import { tokensIn } from '../support/tokens.ts'

const END = { finishReason: { unified: 'stop' }, usage: { inputTokens: {}, outputTokens: {} } }
const KEPT = {
  itemId: 'msg_1',
  type: 'mcp-tool-use',
  serverName: 'the crm',
  thoughtSignature: 'c2ln',
  note: 'A note.',
}

/** A model that says `toText(prompt)`, and repeats it in the metadata: whole, and in pieces. */
function repeating(toText) {
  function answer({ prompt }) {
    const text = toText(prompt)
    return {
      text,
      providerMetadata: { own: { ...KEPT, whole: text, pieces: text.match(/.{1,4}/g) } },
    }
  }
  return new MockLanguageModelV4({
    async doGenerate(params) {
      const { text, providerMetadata } = answer(params)
      return {
        ...END,
        warnings: [],
        providerMetadata,
        content: [{ type: 'text', text, providerMetadata }],
      }
    },
    async doStream(params) {
      const { text, providerMetadata } = answer(params)
      const chunks = [
        { type: 'text-start', id: 't' },
        ...text.match(/.{1,4}/g).map((delta) => ({ type: 'text-delta', id: 't', delta })),
        { type: 'text-end', id: 't', providerMetadata },
        { type: 'finish', ...END, providerMetadata },
      ]
      return { stream: simulateReadableStream({ chunks }) }
    },
  })
}

test.each([generateText, streamText])('with %o, only the copies of a text change', async (run) => {
  async function ask(options, toText) {
    const model = wrapLanguageModel({
      model: repeating(toText),
      middleware: railsMiddleware(createRails(options)),
    })
    const result = await run({ model, prompt: ADDRESS })
    return [(await result.content)[0].providerMetadata.own, (await result.providerMetadata).own]
  }
  for (const own of await ask(
    { input: [piiRail({ restore: true })] },
    (prompt) => `To ${tokensIn(prompt)[0]}`,
  ))
    expect(own).toMatchObject({ ...KEPT, whole: `To ${ADDRESS}` })
  for (const own of await ask({ output: [piiRail({ mask: true })] }, () => `To ${ADDRESS}`))
    expect(own).toEqual({ ...KEPT, whole: 'To [EMAIL]' })
})
