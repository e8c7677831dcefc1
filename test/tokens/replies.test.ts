/** Where a token gets its value back. */
import { createAnthropic } from '@ai-sdk/anthropic'
import { generateText, streamText, wrapLanguageModel } from 'ai'
import { createRails, patternRail, piiRail } from 'railtrace'
import { railsMiddleware } from 'railtrace/ai-sdk'
import { guardFetch } from 'railtrace/fetch'
import { describe, expect, test } from 'vitest'
import { assistant, toolCall, user } from '../support/fixtures.ts'
import { startProvider } from '../support/provider.ts'
import { counted, tokensIn } from '../support/tokens.ts'
import { fromSse, startProxy, startRaw } from '../support/wire.ts'
import { EVERY_PATH } from '../traffic/paths.ts'
import { anthropicOn, geminiOn } from '../wire/clients.ts'
import { startGuarded } from '../wire/guarded.ts'
import { geminiReply, inAnyProtocol, messagesReply, responsesReply } from '../wire/replies.ts'
import { CHATS, readme, replica, startChats } from './chats.ts'

const [KIM, LEE] = ['kim@example.org', 'lee@example.org']

describe.each(EVERY_PATH)('through %s', (_, start) => {
  test("a token with Markdown's escapes is restored in the text", async () => {
    const { ask } = await start(
      readme(),
      () => 'To [EMAIL\\_1], \\[EMAIL\\_1\\] and HOST\\[EMAIL_1].',
    )
    expect((await ask([user(KIM)])).content).toBe(`To ${KIM}, ${KIM} and HOST\\${KIM}.`)
  })

  test('a backslash stays single in a text that only begins like JSON', async () => {
    const input = [patternRail({ name: 'paths', patterns: { path: /C:\\\w{1,9}/ }, restore: true })]
    const toInput = (path) => ({
      open: `{"dir": "${path}`,
      list: `["a" : "${path}"]`,
      whole: JSON.stringify([path]),
    })
    const { ask } = await start({ input }, () => ({ toolCalls: [toolCall(toInput('[PATH_1]'))] }))
    const { tool_calls } = await ask([user('Open C:\\temp')])
    expect(JSON.parse(tool_calls[0].function.arguments)).toEqual(toInput('C:\\temp'))
  })
})

test.each([false, true])(
  'what a response echoes has its values back (streamed: %s)',
  async (stream) => {
    function script({ metadata, instructions }) {
      const reply = responsesReply({ text: 'Hi.' })
      for (const response of [reply.body, reply.events[0].response])
        Object.assign(response, { metadata, instructions })
      return reply
    }
    const { post, requests } = await startGuarded(script, {}, readme())
    const echoed = { metadata: { owner: KIM }, instructions: `Help ${LEE}.` }
    const text = await (await post('/responses', { input: 'hi', stream, ...echoed })).text()
    for (const response of stream
      ? fromSse(text).flatMap(({ response }) => response ?? [])
      : [JSON.parse(text)])
      expect(response).toMatchObject(echoed)
    expect(requests[0].text).not.toContain('@')
  },
)

test('a citation of a document has its values back', async () => {
  const citations = [{ type: 'char_location', cited_text: 'Ask [EMAIL_1]', document_index: 0 }]
  const guarded = await startGuarded(
    inAnyProtocol(() => ({ text: 'Yes.', part: { citations } })),
    {},
    readme(),
  )
  const body = { model: 'fake', max_tokens: 9, messages: [user(`Ask ${KIM}`)] }
  const { messages } = anthropicOn(guarded)
  for (const { content } of [
    await messages.create(body),
    await messages.stream(body).finalMessage(),
  ])
    expect(content[0].citations[0].cited_text).toBe(`Ask ${KIM}`)
})

describe.each([
  ['guardFetch', (script) => startGuarded(script, {}, readme())],
  ['the server', (script) => startProxy(readme(), script)],
])('with a Gemini cache, through %s', (_, start) => {
  test("its users get the cache's values and their own, and not each other's", async () => {
    const guarded = await start((_, { url }) =>
      url.includes('cachedContents')
        ? { body: { name: 'cachedContents/c1' } }
        : geminiReply({ text: guarded.requests.flatMap(({ text }) => tokensIn(text)).join(' ') }),
    )
    const { caches, models } = geminiOn(guarded)
    const { name } = await caches.create({
      model: 'fake',
      config: { contents: 'Ask boss@example.org' },
    })
    const ask = async (contents) =>
      (await models.generateContent({ model: 'fake', contents, config: { cachedContent: name } }))
        .text
    expect(await ask(`I am ${KIM}`)).toBe(`boss@example.org ${KIM}`)
    expect(counted(await ask(`This is ${LEE}`))).toBe(`boss@example.org [EMAIL_1] ${LEE}`)
  })
})

describe.each(CHATS)('in %s (streamed: %s)', (protocol, streams) => {
  test('a value that was restored is hidden once its message is trimmed, beside another user', async () => {
    const { open, requests } = await startChats(protocol, streams, (read) => {
      const [ssn] = tokensIn(read, 'US_SSN')
      return read.includes('Filed.') ? { text: `Done for ${ssn}.` } : { input: { id: ssn } }
    })
    const [fetch, first, second] = [replica(), open(), open()]
    for (const [chat, ssn] of [
      [first, '536228726'],
      [second, '536228727'],
    ]) {
      const { call } = await chat.say(fetch, `My SSN is ${ssn}`)
      expect((await chat.answer(fetch, call, 'Filed.')).text).toBe(`Done for ${ssn}.`)
    }
    first.dropFirst()
    await first.say(fetch, 'Thanks')
    expect(requests.at(-1).text).toMatch(/^(?!.*My SSN|.*53622872).*US_SSN_/)
  })
})

describe.each([false, true])('a compaction (streamed: %s)', (streams) => {
  /** Sums up the first request, and then mails the address of the summary. */
  const summing = (signature) => (body) => {
    const [to] = tokensIn(body)
    if (body.messages[0].role === 'assistant') return messagesReply({ input: { to } })
    return messagesReply({
      text: 'Noted.',
      before: [{ type: 'compaction', content: `It is ${to}.`, signature: signature?.() }],
    })
  }

  test.each([
    ['with a signature', () => btoa(crypto.randomUUID())],
    ['with none', undefined],
  ])('%s gives two users with the same summary each their own value', async (_, signature) => {
    const guarded = await startGuarded(
      summing(signature),
      {},
      { input: [piiRail({ restore: true })] },
    )
    const { messages: client } = anthropicOn(guarded)
    async function ask(messages) {
      const body = { model: 'fake', max_tokens: 9, messages }
      return (await (streams ? client.stream(body).finalMessage() : client.create(body))).content
    }
    const summaries = [await ask([user(KIM)]), await ask([user(LEE)])]
    for (const [at, to] of [KIM, LEE].entries())
      expect((await ask([assistant(summaries[at]), user('Mail.')]))[0].input).toEqual({ to })
    expect(JSON.stringify(guarded.requests)).not.toContain('@example')
  })

  test('with a signature goes back untouched through the AI SDK, and keeps its values', async () => {
    const { url, requests } = await startRaw((body) => {
      const [token] = tokensIn(body)
      const content = `It is ${token}, at 8.8.8.8.`
      const before =
        requests.length === 1 ? [{ type: 'compaction', content, signature: 'c2ln' }] : []
      return messagesReply({ before, text: `For ${token}` })
    })
    const model = wrapLanguageModel({
      model: createAnthropic({ baseURL: url, apiKey: 'none' })('fake'),
      middleware: railsMiddleware(createRails(readme())),
    })
    const ask = (messages) =>
      (streams ? streamText : generateText)({ model, messages, maxOutputTokens: 9 })
    const [{ content }] = await (await ask([user(KIM)])).responseMessages
    expect(await (await ask([assistant(content.slice(0, -1)), user('Who?')])).text).toBe(
      `For ${KIM}`,
    )
    expect(counted(requests[1].body.messages[0].content[0]).content).toBe(
      'It is [EMAIL_1], at 8.8.8.8.',
    )
  })
})

test('a guard inside another lets the outer one restore its tokens', async () => {
  const { url } = await startProvider(() => ({ toolCalls: [toolCall({ to: '[EMAIL_1]' })] }))
  const guard = (fetch) =>
    guardFetch(createRails({ input: [piiRail({ restore: true })] }), { fetch })
  const response = await guard(guard())(`${url}/chat/completions`, {
    method: 'POST',
    body: JSON.stringify({ messages: [user(KIM)] }),
  })
  expect((await response.json()).choices[0].message.tool_calls[0].function.arguments).toBe(
    `{"to":"${KIM}"}`,
  )
})
