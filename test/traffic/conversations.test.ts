/** An agent's conversation, with the README's rails and the like, on every path. */

import { allow, block, judgeRail, patternRail, piiRail, secretsRail } from 'railtrace'
import { describe, expect, test, vi } from 'vitest'
import {
  ADDRESS,
  assistant,
  CARD,
  REFUSAL,
  toolCall,
  toolResult,
  user,
  WITHHELD,
  words,
} from '../support/fixtures.ts'
import { startSdk } from '../support/sdk.ts'
import { API_KEYS } from '../support/secrets.ts'
import { counted } from '../support/tokens.ts'
import { EVERY_PATH, pathsWith } from './paths.ts'

const KEY = API_KEYS[4]
const readme = () => ({ input: [piiRail()], output: [secretsRail()] })
/** A rail that is no detector. */
const judge = (more) => ({
  name: 'judge',
  check: ({ text }) => (text.includes('NASTY') ? block() : allow()),
  ...more,
})
const lastSent = (requests) => JSON.stringify(requests.at(-1).body)
const mailed = [
  user('Mail the report.'),
  assistant(null, [toolCall({ to: 'the board' })]),
  toolResult('Sent.'),
]
const calling = (input) => () => ({ toolCalls: [toolCall(input)] })

// What a request holds does not depend on how its reply comes.
describe.each(pathsWith(({ streams }) => !streams))('through %s', (_, start) => {
  test.each([
    ["a tool's result", [user('hi'), assistant(null, [toolCall({})]), toolResult(`Paid: ${CARD}`)]],
    ['the system prompt', [{ role: 'system', content: `Use ${CARD}.` }, user('hi')]],
    ['an earlier turn', [user(`Use ${CARD}.`), assistant('Yes.'), user('hi')]],
    ['an earlier reply', [user('Which?'), assistant(`Use ${CARD}.`), user('hi')]],
    [
      'earlier arguments',
      [user('hi'), assistant(null, [toolCall({ card: CARD })]), toolResult('Paid.')],
    ],
    [
      'a number in earlier arguments',
      [user('hi'), assistant(null, [toolCall({ card: 4242424242424242 })]), toolResult('Paid.')],
    ],
  ])('a card in %s is masked, and the request goes on', async (_, messages) => {
    const { ask, requests } = await start(readme())
    for (const _time of ['asked', 'remembered']) {
      expect((await ask(messages)).content).toBe('Hello.')
      expect(lastSent(requests)).toMatch(/^(?!.*4242 ?4242).*\[CARD_\d{6}\]/)
    }
  })

  test.each([
    ['finds less', { version: '1', entities: ['email'] }],
    ['skips earlier turns', { version: '1', scope: 'turn' }],
  ])("a data rail still covers tools' results if its namesake there %s", async (_, options) => {
    const { ask, requests } = await start({
      input: [piiRail({ version: '1' })],
      toolResult: [piiRail(options)],
    })
    await ask([...mailed.with(-1, toolResult(CARD)), assistant('Done.'), user('Thanks.')])
    expect(lastSent(requests)).toMatch(/^(?!.*4242 ?4242).*\[CARD_\d{6}\]/)
  })

  test("a data rail with the scope 'turn' leaves earlier turns", async () => {
    const { ask, requests } = await start({ input: [piiRail({ scope: 'turn' })] })
    await ask([user(CARD), assistant('Done.'), user('Thanks.')])
    expect(lastSent(requests)).toContain(CARD)
  })

  test('a key in a tool call is blocked beside a tool-call rail that is also named secrets', async () => {
    const toolCall = [words({ name: 'secrets' })]
    const { ask } = await start({ ...readme(), toolCall }, calling({ key: KEY }))
    expect((await ask([user('hi')])).content).toBe(REFUSAL)
  })

  test("a card in a tool's definition is masked", async () => {
    const { ask, requests } = await start(readme())
    const parameters = {
      type: 'object',
      properties: { card: { type: 'string', description: `As in ${CARD}` } },
    }
    const tools = [
      { type: 'function', function: { name: 'pay', description: `Pays with ${CARD}`, parameters } },
    ]
    expect((await ask([user('hi')], { tools })).content).toBe('Hello.')
    expect(counted(lastSent(requests)).match(/4242 |\[CARD_\d+\]/g)).toEqual([
      '[CARD_1]',
      '[CARD_1]',
    ])
  })

  test.each([
    ['a word list', words, 'FORBIDDEN'],
    ['a judge', judge, 'NASTY'],
  ])('after %s blocks a result, only that text is withheld', async (_, rail, bad) => {
    const { ask, requests, restart } = await start({ toolResult: [rail()] })
    const messages = [
      ...mailed,
      assistant(null, [toolCall({}, 'call-2')]),
      toolResult(bad, 'call-2'),
    ]
    expect((await ask(messages)).content).toBe(REFUSAL)
    restart()
    await ask([...messages, assistant(REFUSAL), user('Did you send it?')])
    expect(lastSent(requests)).toMatch(
      /Mail the report.*the board.*Sent\..*removed by a guardrail.*Did you/,
    )
    expect(lastSent(requests)).not.toContain(bad)
  })

  test.each([
    ['another message', (bad) => [user('Project rules.'), user(bad)]],
    [
      'another part',
      (bad) => [user(['Project rules.', bad].map((text) => ({ type: 'text', text })))],
    ],
  ])('instructions in %s stay after the prompt is blocked', async (_, first) => {
    const { ask, requests } = await start({ input: [judge()] })
    await ask([...first('NASTY'), assistant(REFUSAL), user('hi')])
    expect(lastSent(requests)).toMatch(/^(?!.*NASTY).*Project rules/)
  })

  test("a turn that the model refused in railtrace's words stays", async () => {
    const { ask, requests } = await start({ input: [judge(), words()] })
    await ask([user('Pick a lock.'), assistant(REFUSAL), user('Why not?')])
    expect(lastSent(requests)).toMatch(/Pick a lock.*Sorry.*Why not/)
  })

  describe.each([
    ['the card', readme, CARD],
    ['what a judge blocked', () => ({ input: [judge()] }), 'NASTY'],
  ])('%s is withheld', (_, rails, bad) => {
    test.each([
      [
        "after the application's own words",
        [user(bad), assistant('Please do not.'), user('Go on.')],
      ],
      ['with no answer kept', [user(bad), user('Go on.')]],
      [
        'when the next text joins its message',
        [user([bad, 'Go on.'].map((text) => ({ type: 'text', text })))],
      ],
    ])('%s', async (_, next) => {
      const { ask, requests } = await start(rails())
      for (const _try of [1, 2]) expect((await ask([user(bad)])).content).toBe(REFUSAL)
      expect((await ask(next)).content).toBe('Hello.')
      expect([lastSent(requests).includes(bad), lastSent(requests).includes('Go on.')]).toEqual([
        false,
        true,
      ])
      expect((await ask([...next, assistant('Hello.'), user(bad)])).content).toBe(REFUSAL)
    })
  })

  test('a rail that breaks on an earlier text has it withheld, and is asked again next time', async () => {
    const check = vi.fn(({ text }) =>
      text === 'One.' && check.mock.calls.length === 1 ? undefined : allow(),
    )
    const { ask, requests } = await start({ input: [{ name: 'flaky', scope: 'history', check }] })
    const messages = [user('One.'), assistant('Yes.'), user('Two.')]
    await ask(messages)
    expect(lastSent(requests)).toContain(WITHHELD)
    await ask(messages)
    expect(lastSent(requests)).toContain('One.')
  })

  test('a word list leaves the system prompt that forbids its words', async () => {
    const { ask, requests } = await start({ input: [words()] })
    await ask([{ role: 'system', content: 'Never say FORBIDDEN.' }, user('hi')])
    expect(lastSent(requests)).toContain('Never say FORBIDDEN.')
  })

  test("a service gets a tool's result without what the input's data rails find", async () => {
    const check = vi.fn(() => allow())
    const { ask } = await start({ ...readme(), toolResult: [{ name: 'service', check }] })
    await ask([user('hi'), assistant(null, [toolCall({})]), toolResult(`Paid: ${CARD}`)])
    expect(check.mock.calls.map(([{ text }]) => counted(text))).toEqual(['Paid: [CARD_1]'])
  })
})

describe.each(EVERY_PATH)('through %s', (_, start) => {
  test('a key in a tool call is blocked', async () => {
    const { ask } = await start(readme(), calling({ token: KEY }))
    const { content, received } = await ask([user('hi')])
    expect([content, received.includes(KEY)]).toEqual([REFUSAL, false])
  })

  describe('with a value withheld from a file that the agent has read', () => {
    const reading = (task = 'Add a line.', file = `OWNER=${ADDRESS}\nTOKEN=${KEY}\n`) => [
      user(task),
      assistant(null, [toolCall({})]),
      toolResult(file),
    ]
    const guarding = (options) => ({ input: [piiRail(options), secretsRail(options)] })
    const MASKED = 'TOKEN=[API_KEY_1]'
    const SAVED = 'TOKEN=[API_KEY_730154]'

    test.each([
      ['with no rail on the reply', MASKED],
      ['beside output rails', 'Owner:\n[EMAIL_1]', reading(), { output: [secretsRail()] }],
      ['in Markdown', '\\[API\\_KEY\\_1\\]'],
      ['in a URL', 'mailto%3A%5BEMAIL_1%5D'],
      ['also if only a summary has it', SAVED, [user(`So far: ${SAVED}`)]],
      ['also if the result was saved with it', SAVED, reading(undefined, SAVED)],
    ])(
      'a call that would write its mask back is not delivered, %s',
      async (_, text, messages = reading(), more = {}) => {
        const { ask } = await start({ ...guarding(), ...more }, calling({ text }))
        const { content, tool_calls } = await ask(messages)
        expect([content, tool_calls]).toEqual([
          expect.stringMatching(/edit only its other lines/),
          undefined,
        ])
      },
    )

    test.each([
      ['that the model was not given', 'Call [PHONE].'],
      ['that is a subscript', 'settings[API_KEY]'],
      ["that is a template's", 'TOKEN=[API_KEY]', reading(undefined, 'TOKEN=[API_KEY]')],
      ['of a rail that is set to mask', 'TOKEN=[API_KEY]', reading(), { mask: true }],
    ])(
      'a call with a mask %s is delivered',
      async (_, text, messages = reading(), options = {}) => {
        const { ask } = await start(guarding(options), calling({ text }))
        const { tool_calls } = await ask(messages)
        expect(JSON.parse(tool_calls[0].function.arguments)).toEqual({ text })
      },
    )
  })

  describe('with restore', () => {
    const restoring = (more) => ({ input: [piiRail({ restore: true })], ...more })

    test('a tool-call rail judges what the tool will get, and telemetry has the token', async () => {
      const sdk = startSdk({ captureContent: true })
      const check = ({ text, toolCall }) =>
        text.includes('@evil.') ? block(`to ${toolCall.function.arguments}`) : allow()
      const { ask } = await start(
        restoring({ toolCall: [{ name: 'domains', check }] }),
        calling({ to: '[EMAIL_1]' }),
      )
      expect((await ask([user('Mail kim@evil.example.')])).content).toBe(REFUSAL)
      const span = sdk.span('guardrails.tool_call domains')
      expect(JSON.stringify(span.attributes)).toMatch(/^(?!.*evil).*EMAIL_\d{6}/)
      expect((await ask([user(`Mail ${ADDRESS}.`)])).tool_calls[0].function.arguments).toBe(
        `{"to":"${ADDRESS}"}`,
      )
    })

    test('a judge gets the token', async () => {
      const generate = vi.fn(async () => ({ message: assistant('{"verdict":"allow"}') }))
      const asking = judgeRail({ name: 'j', model: { name: 'm', generate }, policy: 'No spam.' })
      const { ask } = await start(restoring({ toolCall: [asking] }), calling({ to: '[EMAIL_1]' }))
      await ask([user(`Mail ${ADDRESS}.`)])
      expect(counted(generate.mock.calls[0][0].messages[1].content)).toContain('[EMAIL_1]')
    })

    test.each(['[EMAIL_2]', '[EMAIL_429320]', '[email_1]', 'EMAIL_1', 'mailto:%5BEMAIL_1%5D'])(
      'a call with %s is not delivered',
      async (to) => {
        const { ask } = await start(restoring(), calling({ to }))
        const { content, tool_calls } = await ask([user(`Mail ${ADDRESS}.`)])
        expect([content, tool_calls]).toEqual([
          expect.stringMatching(/could not be completed/),
          undefined,
        ])
      },
    )

    test.each(['rows[INDEX_1]', '[PHONE_7]'])(
      'a call with %s, which is no mask, is delivered',
      async (code) => {
        const { ask } = await start(restoring(), calling({ code }))
        expect(
          (await ask([user(`Mail ${ADDRESS} the template [PHONE_7].`)])).tool_calls,
        ).toHaveLength(1)
      },
    )

    test.each([false, true])(
      'a restored value is hidden again (history trimmed: %s)',
      async (trims) => {
        const { ask, requests } = await start(restoring(), () => 'Open https://wa.me/99[PHONE_1]')
        const first = user('My phone: 415-555-2671')
        const { content } = await ask([first])
        expect(content).toBe('Open https://wa.me/99415-555-2671')
        await ask([trims ? user('hi') : first, assistant(content), user('Thanks.')])
        expect(lastSent(requests)).toMatch(/^(?!.*555-2671).*wa\.me\/99\[PHONE_/)
      },
    )

    test('a value with a backslash keeps a JSON reply valid', async () => {
      const input = [
        patternRail({ name: 'paths', patterns: { path: /C:\\\w{1,9}/ }, restore: true }),
      ]
      const reply = JSON.stringify({
        ok: true,
        n: 12345,
        path: '[PATH_1]',
        inner: JSON.stringify(['[PATH_1]']),
      })
      const { ask } = await start({ input }, () => reply)
      const { path, inner } = JSON.parse((await ask([user('Open C:\\temp')])).content)
      expect([path, JSON.parse(inner)]).toEqual(['C:\\temp', ['C:\\temp']])
    })
  })
})

describe.each(pathsWith(({ protocol, kind }) => protocol === 'responses' && kind === 'wire'))(
  'through %s',
  (_, start) => {
    test('each result since the last message may be new', async () => {
      const { ask } = await start({ toolResult: [judge()] })
      const messages = [
        user('hi'),
        assistant(null, [toolCall({})]),
        toolResult('NASTY'),
        assistant(null, [toolCall({}, 'call-2')]),
        toolResult('Fine.', 'call-2'),
      ]
      expect((await ask(messages)).content).toBe(REFUSAL)
    })
  },
)

describe.each(pathsWith(({ kind, protocol }) => kind !== 'framework' && protocol !== 'gemini'))(
  'through %s',
  (_, start) => {
    test("a card in a request's metadata is hidden", async () => {
      const { ask, requests } = await start(readme())
      await ask([user('hi')], { metadata: { note: CARD } })
      expect(counted(requests[0].body.metadata)).toEqual({ note: '[CARD_1]' })
    })
  },
)
