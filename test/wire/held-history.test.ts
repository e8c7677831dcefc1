/** Conversations whose earlier turns the provider holds. */

import fc from 'fast-check'
import { createRails, piiRail, secretsRail } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { createHandler } from 'railtrace/server'
import { describe, expect, test } from 'vitest'
import { ADDRESS, LONG, REFUSAL, user, words } from '../support/fixtures.ts'
import { API_KEYS } from '../support/secrets.ts'
import { asRead, tokensIn } from '../support/tokens.ts'
import { startRaw } from '../support/wire.ts'
import { anthropicOn, openaiOn } from './clients.ts'
import { startGuarded } from './guarded.ts'
import { messagesReply, responsesReply } from './replies.ts'

const KEY = API_KEYS[4]
const rails = () => ({
  input: [piiRail({ restore: true }), words()],
  toolResult: [words()],
  output: [secretsRail()],
})

/** Stores each response, and refuses a history in which a call has no output. `say` gets all that the model reads. */
async function startStoring(say) {
  const stored = new Map()
  const read = []
  let count = 0
  const provider = await startRaw(
    ({ previous_response_id: previous, conversation, input }, { url, method }) => {
      if (method === 'GET') return stored.get(url.split('/').pop()).reply
      const earlier = stored.get(previous ?? conversation)?.items ?? (previous ? undefined : [])
      const items = [...(earlier ?? []), ...(typeof input === 'string' ? [user(input)] : input)]
      const ids = (type) =>
        items
          .filter((item) => item.type === type)
          .map(({ call_id }) => call_id)
          .join()
      if (!earlier || ids('function_call') !== ids('function_call_output'))
        return {
          status: 400,
          body: { error: { message: 'Unknown response, or no output for a call.' } },
        }
      read.push(JSON.stringify(items))
      count++
      const reply = JSON.parse(
        JSON.stringify(responsesReply(asRead(items, say(read.at(-1))))).replace(
          /"(resp|msg|fc|call)_1"/g,
          `"$1_${count}"`,
        ),
      )
      for (const name of [reply.body.id, conversation ?? reply.body.id])
        stored.set(name, { items: [...items, ...reply.body.output], reply })
      return reply
    },
  )
  return { ...provider, read }
}

const GUARDS = [
  ['guardFetch', (engine) => guardFetch(engine)],
  [
    'the server',
    (engine, { url }) => {
      const handler = createHandler(engine, { upstream: { url } })
      return (...args) => handler(new Request(...args))
    },
  ],
]

describe.each(
  GUARDS.flatMap((guard) => [
    [...guard, false],
    [...guard, true],
  ]),
)('through %s (%#)', (_, guard, streams) => {
  async function start(say, options = rails()) {
    const provider = await startStoring(say)
    let fetch
    const restart = () => void (fetch = guard(createRails(options), provider))
    restart()
    async function ask(input, more, apiKey) {
      const { responses } = openaiOn({ ...provider, fetch, apiKey })
      const body = { model: 'fake', input, ...more }
      const reply = await (streams
        ? responses.stream(body).finalResponse()
        : responses.create(body))
      const call = reply.output.find(({ type }) => type === 'function_call')
      const text = reply.output
        .flatMap(({ content = [] }) => content.map((part) => part.text))
        .join('')
      return { text, call, next: { previous_response_id: reply.id } }
    }
    return { ...provider, ask, restart }
  }
  const answering = ({ call_id }, output) => [{ type: 'function_call_output', call_id, output }]
  const mailing = (read) =>
    /Mail\."/.test(read) ? { input: { to: /\[EMAIL_\d+\]/.exec(read)[0] } } : { text: 'Noted.' }

  test.each([false, true])(
    'the conversation goes on after a blocked result (new process: %s)',
    async (isCold) => {
      const { ask, read, restart } = await start((all) =>
        all.includes('function_call') ? { text: 'Fine.' } : { input: {} },
      )
      const first = await ask('Search.')
      const blocked = await ask(answering(first.call, 'FORBIDDEN'), first.next)
      const again = await ask('FORBIDDEN too', blocked.next)
      if (isCold) restart()
      expect([blocked.text, (await ask('Go on.', again.next)).text]).toEqual([REFUSAL, 'Fine.'])
      expect(read.at(-1)).toMatch(/^(?!.*FORBIDDEN).*Search\..*removed by a guardrail.*Go on/)
    },
  )

  describe.each([
    ['a tool call', { input: { token: KEY } }],
    ['a reply', { text: `It is ${KEY}` }],
  ])('after a block of %s', (_, reply) => {
    test.each([false, true])(
      'the next turn does not continue from it (new process: %s)',
      async (isCold) => {
        const replies = [{ input: {} }, reply, { text: 'Fine.' }]
        const { ask, read, restart } = await start(() => replies.shift())
        const first = await ask('Search.')
        const blocked = await ask(answering(first.call, 'Found.'), first.next)
        if (isCold) restart()
        expect([blocked.text, (await ask('Spell that out.', blocked.next)).text]).toEqual([
          REFUSAL,
          'Fine.',
        ])
        expect([read.at(-1).includes(KEY), read.at(-1).includes('Found.')]).toEqual([
          false,
          !isCold,
        ])
      },
    )
  })

  test('nor does it continue from a reply that was blocked after some text had left', async () => {
    const replies = [{ text: `${LONG}${KEY}` }, { text: 'Fine.' }]
    const { ask, read } = await start(() => replies.shift())
    await ask('Spell that out.', (await ask('The task.')).next)
    expect(read.at(-1)).toMatch(/^(?!.*gh).*The task.*Spell/)
  })

  test('in a conversation, a blocked call and a blocked result each get an output', async () => {
    const replies = [{ input: { token: KEY } }, { input: {} }, { text: 'Fine.' }]
    const { ask, read } = await start(() => replies.shift())
    const more = { conversation: 'conv_1' }
    expect((await ask('Search.', more)).text).toBe(REFUSAL)
    const { call } = await ask('Again.', more)
    expect((await ask(answering(call, 'FORBIDDEN'), more)).text).toBe(REFUSAL)
    expect([(await ask('Go on.', more)).text, read.at(-1).includes('FORBIDDEN')]).toEqual([
      'Fine.',
      false,
    ])
  })

  test.each([
    ['previous_response_id', undefined],
    ['conversation', { conversation: 'conv_1' }],
  ])('with %s, a tool gets the value of an earlier turn, or does not run', async (_, more) => {
    const { ask, restart, read } = await start(mailing)
    let { next } = await ask(`I am ${ADDRESS}`, more)
    ;({ next } = await ask('And kim@example.com', more ?? next))
    const failed = { text: expect.stringMatching(/could not be completed/), call: undefined }
    expect(await ask('Mail.', more ?? next, 'another-key')).toMatchObject(failed)
    if (!more) expect((await ask('Mail.', next)).call.arguments).toBe(`{"to":"${ADDRESS}"}`)
    restart()
    if (!more) expect(await ask('Mail.', next)).toMatchObject(failed)
    expect(read.join()).not.toContain('@example')
  })

  test('no process lets a tool write back the mask of an earlier turn', async () => {
    const replies = [{ input: {} }, { text: 'Read.' }, { input: { text: 'TOKEN=[API_KEY_1]' } }]
    const { ask, restart } = await start(() => replies.shift(), { input: [secretsRail()] })
    const first = await ask('Read the file.')
    const { next } = await ask(answering(first.call, `TOKEN=${KEY}`), first.next)
    restart()
    expect(await ask('Add a line.', next)).toMatchObject({
      text: expect.stringMatching(/edit only its other lines/),
      call: undefined,
    })
  })

  test.each([
    ['a withheld value', secretsRail(), '[API_KEY_1]'],
    ['a value that is not known', piiRail({ restore: true }), '[EMAIL_9]'],
  ])(
    'with no rail on the reply, any process goes on after a call with the mask of %s',
    async (_, rail, mask) => {
      const replies = [{ input: {} }, { input: { text: mask } }, { text: 'Fine.' }]
      const { ask, restart } = await start(() => replies.shift(), { input: [rail] })
      const first = await ask('Read the file.')
      const failed = await ask(answering(first.call, `${ADDRESS} ${KEY}`), first.next)
      restart()
      expect([failed.text, (await ask('Go on.', failed.next)).text]).toEqual([
        expect.stringMatching(/did not run/),
        'Fine.',
      ])
    },
  )

  test('a conversation keeps its values', async () => {
    const { ask } = await start(mailing)
    await ask(`I am ${ADDRESS}`, { conversation: 'conv_1' })
    expect((await ask('Mail.', { conversation: 'conv_1' })).call.arguments).toBe(
      `{"to":"${ADDRESS}"}`,
    )
  })

  test('random conversations leak nothing, and never stick', async () => {
    let reply
    const { ask, read, restart } = await start((all) => reply(all))
    const step = fc.record({
      does: fc.constantFrom('tell', 'mail', 'offend', 'leak', 'bad result'),
      restarts: fc.boolean(),
    })
    let count = 0
    async function play(steps) {
      const address = `person${++count}@example.com`
      let next
      let [isTold, isWarm] = [false, true]
      for (const { does, restarts } of steps) {
        if (restarts) restart()
        if (restarts && isTold) isWarm = false
        const to = (all) => ({ input: { to: /\[EMAIL_\d+\]/.exec(all)?.[0] ?? 'nobody' } })
        reply =
          { leak: () => ({ text: KEY }), mail: to, 'bad result': to }[does] ??
          (() => ({ text: 'Noted.' }))
        let answer = await ask({ tell: address, offend: 'FORBIDDEN' }[does] ?? 'Go on.', next)
        isTold ||= does === 'tell'
        if (/^(?:mail|bad result)$/.test(does) && isWarm) expect(answer.call).toBeDefined()
        if (answer.call) {
          expect(JSON.parse(answer.call.arguments).to).toBe(isTold ? address : 'nobody')
          reply = () => ({ text: 'Sent.' })
          answer = await ask(
            answering(answer.call, does === 'mail' ? 'Done.' : 'FORBIDDEN'),
            answer.next,
          )
        }
        next = answer.next
        expect(read.at(-1) ?? '').not.toMatch(/FORBIDDEN|@example|gh/)
      }
    }
    await fc.assert(fc.asyncProperty(fc.array(step, { minLength: 3, maxLength: 8 }), play), {
      seed: 29,
      numRuns: 10,
    })
  })
})

test('a background response is restored when it is fetched', async () => {
  const provider = await startStoring(() => ({ text: 'For [EMAIL_1].' }))
  const { responses } = openaiOn({ ...provider, fetch: guardFetch(createRails(rails())) })
  const { id } = await responses.create({ input: ADDRESS, background: true })
  expect((await responses.retrieve(id)).output_text).toBe(`For ${ADDRESS}.`)
})

describe('with Anthropic', () => {
  const mailing = (to) => messagesReply({ input: { to } })
  async function start(script) {
    const guarded = await startGuarded(script, {}, rails())
    const { messages } = anthropicOn(guarded)
    return { ...guarded, ask: (body) => messages.create({ model: 'fake', max_tokens: 9, ...body }) }
  }
  const bob = user('And bob@example.com')

  test.each([
    [{ thread: { type: 'continue', previous_message_id: 'msg_0' }, messages: [bob] }],
    [
      {
        messages: [
          {
            role: 'assistant',
            content: [{ type: 'compaction', content: 'Alice is [EMAIL_482913].' }],
          },
          bob,
        ],
      },
    ],
    [
      {
        messages: [
          user('hi'),
          {
            role: 'assistant',
            content: [{ type: 'thinking', thinking: '[EMAIL_482913]', signature: 'c2ln' }],
          },
          bob,
        ],
      },
    ],
  ])("a token of hidden history is never another person's address: %j", async (body) => {
    const { ask } = await start(() => mailing('[EMAIL_482913]'))
    expect(await ask(body)).toMatchObject({
      stop_reason: 'refusal',
      guardrails: { failed: true, reason: expect.stringMatching(/mask whose value/) },
    })
  })

  test.each([
    [
      'a thread',
      [],
      ({ id }) => ({ thread: { type: 'continue', previous_message_id: id }, messages: [bob] }),
    ],
    [
      'a compaction',
      [{ type: 'compaction', content: 'Alice is [EMAIL_1].', signature: 'c2ln' }],
      ({ content }) => ({ messages: [{ role: 'assistant', content }, bob] }),
    ],
    [
      'signed thinking',
      [{ type: 'thinking', thinking: 'She is [EMAIL_1].', signature: 'c2ln' }],
      ({ content }) => ({ messages: [user(ADDRESS), { role: 'assistant', content }, bob] }),
    ],
  ])('the process that made the token of %s restores it', async (_, before, toNext) => {
    const { ask, requests } = await start((body) =>
      requests.length === 1
        ? messagesReply({ text: 'Noted.', before: asRead(body, before) })
        : mailing(tokensIn(requests[0].text)[0]),
    )
    const first = await ask({ thread: { type: 'create' }, messages: [user(ADDRESS)] })
    expect((await ask(toNext(first))).content[0].input).toEqual({ to: ADDRESS })
  })

  test('signed thinking with a finding goes back as it came', async () => {
    const { ask, requests } = await start(() => messagesReply({ text: 'Hi.' }))
    const content = [
      { type: 'thinking', thinking: ADDRESS, signature: 'c2ln' },
      { type: 'text', text: 'Yes?' },
    ]
    await ask({ messages: [user('hi'), { role: 'assistant', content }, user('Go on.')] })
    expect(requests[0].body.messages[1].content).toEqual(content)
  })
})

test.each([
  ['resp_railtrace_0123456789ab_resp_7', 'resp_7'],
  ['resp_railtrace_0123456789ab', undefined],
])(
  'the ID %s of a refusal by railtrace 0.3 still continues its conversation',
  async (id, previous) => {
    const { post, requests } = await startGuarded(() => responsesReply({ text: 'Hello.' }))
    await post('/responses', { input: 'hi', previous_response_id: id })
    expect(requests[0].body).toEqual({ input: 'hi', previous_response_id: previous })
  },
)

test('a stream with many items keeps its many values once, and each item leads to them', async () => {
  const addresses = Array.from({ length: 500 }, (_, at) => `buyer${at}@example.com`)
  const before = addresses.map((_, at) => ({
    type: 'reasoning',
    id: `rs_${at}`,
    summary: [{ type: 'summary_text', text: 'So.' }],
  }))
  let token
  const provider = await startRaw((body) => {
    token ??= /\[EMAIL_\d+\]/.exec(body.input)[0]
    return responsesReply(body.stream ? { text: 'Noted.', before } : { text: token })
  })
  const { responses } = openaiOn({ ...provider, fetch: guardFetch(createRails(rails())) })
  const { id } = await responses
    .stream({ model: 'fake', input: addresses.join(' ') })
    .finalResponse()
  for (const more of [
    { previous_response_id: id, input: 'Who?' },
    { input: [{ type: 'item_reference', id: 'rs_7' }, user('Who?')] },
  ])
    expect((await responses.create({ model: 'fake', store: false, ...more })).output_text).toBe(
      addresses[0],
    )
})
