import { once } from 'node:events'
import { deflateSync } from 'node:zlib'
import { allow, createRails, piiRail } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import {
  assistant,
  CARD,
  REFUSAL,
  saying,
  toolCall,
  toolResult,
  user,
  WITHHELD,
  words,
} from '../support/fixtures.ts'
import { encryptedPdf, makePdf, pdfPart } from '../support/pdf.mjs'
import { startSdk } from '../support/sdk.ts'
import { counted } from '../support/tokens.ts'
import { pathsWith } from './paths.ts'

const BILL = makePdf(['Invoice 7', `Paid with ${CARD}`])
const asking = (part) => user([{ type: 'text', text: 'Sum it up.' }, part])
const check = (rail, bytes) =>
  createRails({ input: [rail] }).check({ messages: [asking(pdfPart(bytes))] })

test.each(pathsWith(({ streams }) => !streams))(
  'through %s, a PDF with a finding goes as its masked text',
  async (_, start, traits) => {
    const { ask, requests } = await start(
      { input: [piiRail({ restore: true })] },
      () => 'By [CARD_1].',
    )
    const messages = [asking(pdfPart(BILL, traits))]
    const before = structuredClone(messages)
    expect((await ask(messages)).content).toBe(`By ${CARD}.`)
    const sent = counted(JSON.stringify(requests[0].body))
    expect([sent.includes('Invoice 7\\n\\nPaid with [CARD_1]'), /JVBER|4242/.test(sent)]).toEqual([
      true,
      false,
    ])
    expect(messages).toEqual(before)
  },
)

test('a PDF with no finding goes as it came, and is read once however often it is sent', async () => {
  const onThread = vi.fn()
  process.on('worker', onThread)
  onTestFinished(() => process.off('worker', onThread))
  const rails = createRails({ input: [piiRail({ mask: true })] })
  const first = asking(pdfPart(makePdf(['Nothing personal'])))
  for (const messages of [[first], [first, assistant('Done.'), user('More.')]])
    expect(await rails.check({ messages })).toMatchObject({ status: 'passed', messages })
  expect([onThread.mock.calls.length, 'DOMMatrix' in globalThis]).toEqual([1, false])
})

test("a rail that blocks does so on the user's new PDF, and masks a tool's", async () => {
  const rails = createRails({ input: [piiRail()] })
  expect((await rails.check({ messages: [asking(pdfPart(BILL))] })).content).toBe(REFUSAL)
  const messages = [user('Read it.'), assistant(null, [toolCall({})]), toolResult([pdfPart(BILL)])]
  expect(counted((await rails.check({ messages })).messages[2].content)).toEqual([
    { type: 'text', text: 'Invoice 7\n\nPaid with [CARD_1]' },
  ])
})

test.each([
  [
    'a form',
    `<< /Type /Annot /Subtype /Widget /FT /Tx /T (Card) /V (${CARD}) /Rect [0 0 99 20] >>`,
  ],
  ['a comment', `<< /Type /Annot /Subtype /Text /Contents (${CARD}) /Rect [0 0 99 20] >>`],
])('what was typed into %s is checked', async (_, annotation) => {
  expect((await check(piiRail(), makePdf(['Order'], { annotation }))).status).toBe('blocked')
})

test('a PDF is known by its first bytes, whatever type it was given', async () => {
  const file_data = `data:application/octet-stream;base64,${BILL.toString('base64')}`
  const rails = createRails({ input: [piiRail()] })
  expect((await rails.check(saying([{ type: 'file', file: { file_data } }]))).status).toBe(
    'blocked',
  )
})

test.each([
  ['is damaged', () => BILL.subarray(0, 200)],
  ['is encrypted', encryptedPdf],
  ['has more than 1000 pages', () => makePdf(Array(1001).fill(''))],
  ['is larger than 50 MiB', () => Buffer.concat([BILL, Buffer.alloc(50 * 2 ** 20)])],
])('a PDF that %s is refused by name', async (problem, make) => {
  await expect(check(piiRail(), make())).rejects.toThrow(`rails cannot read a PDF that ${problem}`)
})

test('one that was refused is withheld from later turns, so the conversation goes on', async () => {
  const messages = [asking(pdfPart(encryptedPdf())), assistant('That failed.'), user('Never mind.')]
  const result = await createRails({ input: [piiRail()] }).check({ messages })
  expect([result.status, result.messages[0].content[1]]).toEqual([
    'modified',
    { type: 'text', text: WITHHELD },
  ])
})

test('a monitor reads a PDF, and no request is refused for its sake', async () => {
  const rails = createRails({ input: [piiRail({ mode: 'monitor' })] })
  const run = (bytes) => rails.check({ messages: [asking(pdfPart(bytes))], log: true })
  expect(await run(BILL)).toMatchObject({ status: 'passed', checks: [{ verdict: 'block' }] })
  expect(await run(encryptedPdf())).toMatchObject({
    status: 'passed',
    checks: [{ verdict: 'error' }],
  })
})

describe('guardrails.unchecked', () => {
  const image = { type: 'image_url', image_url: { url: 'data:image/png;base64,AAAA' } }
  const chat = (...parts) => ['chat/completions', { messages: [user(parts)] }]
  test.each([
    [undefined, chat({ type: 'text', text: 'hi' }, pdfPart(BILL))],
    [
      ['audio', 'image'],
      chat(image, { type: 'input_audio', input_audio: { data: 'AAAA', format: 'wav' } }),
    ],
    [['pdf'], chat(pdfPart(makePdf(['A cover', ''])))],
    [['pdf'], chat(pdfPart(encryptedPdf()))],
    [['file'], chat({ type: 'file', file: { file_id: 'file-1' } })],
    [
      ['pdf'],
      [
        'messages',
        {
          messages: [
            user([{ type: 'document', source: { type: 'url', url: 'https://example.com/a.pdf' } }]),
          ],
        },
      ],
    ],
    [
      ['image'],
      [
        'responses',
        {
          input: [
            {
              type: 'computer_call_output',
              call_id: 'c',
              output: { type: 'computer_screenshot', file_id: 'f' },
            },
          ],
        },
      ],
    ],
  ])('is %j for request %#', async (kinds, [path, body]) => {
    const sdk = startSdk()
    const send = guardFetch(createRails({ input: [words()] }), {
      unchecked: 'pass',
      fetch: async () => Response.json({}),
    })
    await (
      await send(`http://127.0.0.1/v1/${path}`, { method: 'POST', body: JSON.stringify(body) })
    ).text()
    expect(sdk.span('guardrails.request').attributes['guardrails.unchecked']).toEqual(kinds)
  })
})

describe('the text of a page', () => {
  async function read(drawn, font) {
    const sdk = startSdk()
    let text
    const check = (input) => {
      text = input.text
      return allow()
    }
    const pdf = makePdf([''], { content: deflateSync(`BT /F1 12 Tf ${drawn} ET`), font })
    await createRails({ input: [{ name: 'reads', check }] }).check(saying([pdfPart(pdf)]))
    return [text, sdk.span('guardrails.request').attributes['guardrails.unchecked']]
  }
  const cells = (...all) => all.map(([x, y, text]) => `1 0 0 1 ${x} ${y} Tm (${text}) Tj`).join(' ')
  const cidFont = (encoding, ordering) =>
    `/Type0 /BaseFont /F /Encoding /${encoding} /DescendantFonts [<< /Type /Font /Subtype /CIDFontType0 /BaseFont /F /CIDSystemInfo << /Registry (Adobe) /Ordering (${ordering}) /Supplement 2 >> /FontDescriptor << /Type /FontDescriptor /FontName /F /Flags 4 >> >>]`
  const ucs2 = (text) => `50 700 Td <${Buffer.from(text, 'utf16le').swap16().toString('hex')}> Tj`

  test.each([
    ['UniJIS-UCS2-H', 'Japan1'],
    ['UniGB-UCS2-H', 'GB1'],
    ['UniJIS-UCS2-V', 'Japan1'],
  ])('is read in a font with the map %s', async (encoding, ordering) => {
    expect(await read(ucs2('日本 key=Ab12'), cidFont(encoding, ordering))).toEqual([
      '日本 key=Ab12',
      undefined,
    ])
  })

  test('is reported as unchecked in a font that cannot be decoded', async () => {
    expect(
      (await read('50 700 Td <002400050025> Tj', cidFont('Identity-H', 'Identity')))[1],
    ).toEqual(['pdf'])
  })

  test('is ordered and spaced by position', async () => {
    const drawn = cells(
      [150, 700, 'NL91ABNA0417164300'],
      [50, 700, 'IBAN'],
      [200, 680, '2.50'],
      [50, 660, 'Tel'],
      [150, 680, '12.50'],
      [56.67, 660, ''],
      [150, 660, '555'],
    )
    expect((await read(drawn))[0]).toBe('IBAN NL91ABNA0417164300\n12.50 2.50\nTel 555')
  })

  test('keeps two columns of prose apart', async () => {
    const lines = ['one two three four pipe', 'bomb five six seven eight', 'a b c d e', 'f g h i j']
    const drawn = cells(...lines.map((line, at) => [at < 2 ? 50 : 300, 700 - 14 * (at % 2), line]))
    expect((await read(drawn))[0]).toBe(lines.join('\n'))
  })
})

describe('the work of reading', () => {
  function watchThreads() {
    const threads = []
    const onThread = (worker) => threads.push({ worker, exited: once(worker, 'exit') })
    process.on('worker', onThread)
    onTestFinished(() => process.off('worker', onThread))
    return threads
  }
  const rails = () => createRails({ input: [piiRail({ mask: true })] })

  test('is shared by requests that come at once, and goes on when one of them is aborted', async () => {
    const [threads, engine, first] = [watchThreads(), rails(), new AbortController()]
    const messages = [asking(pdfPart(BILL))]
    const aborted = engine.check({ messages, signal: first.signal }).catch(({ name }) => name)
    const others = Array.from({ length: 7 }, () => engine.check({ messages }))
    await vi.waitFor(() => expect(threads).toHaveLength(1), { interval: 1 })
    first.abort()
    expect(await aborted).toBe('AbortError')
    for (const result of await Promise.all(others)) expect(result.status).toBe('modified')
    expect(threads).toHaveLength(1)
  })

  test('is not repeated for a PDF that was refused', async () => {
    const [threads, engine, first] = [watchThreads(), rails(), asking(pdfPart(encryptedPdf()))]
    await expect(engine.check({ messages: [first] })).rejects.toThrow('encrypted')
    for (const text of ['More.', 'Again.'])
      await engine.check({ messages: [first, assistant('Sorry.'), user(text)] })
    expect(threads).toHaveLength(1)
  })

  test('stops when its only request is aborted, and starts again for the next', async () => {
    const [threads, engine, only] = [watchThreads(), rails(), new AbortController()]
    const messages = [asking(pdfPart(BILL))]
    const aborted = engine.check({ messages, signal: only.signal }).catch(({ name }) => name)
    await vi.waitFor(() => expect(threads).toHaveLength(1), { interval: 1 })
    const onAnswer = vi.fn()
    threads[0].worker.on('message', onAnswer)
    only.abort()
    await Promise.all([aborted, threads[0].exited])
    expect(onAnswer).not.toHaveBeenCalled()
    expect(await engine.check({ messages })).toMatchObject({ status: 'modified' })
  })

  test.each([
    [30, 'modified'],
    [130, 'rails cannot read a PDF that takes too long to read'],
  ])('on a machine that gives it no CPU for %i seconds ends as: %s', async (seconds, said) => {
    const threads = watchThreads()
    const result = rails().check({ messages: [asking(pdfPart(makePdf(Array(900).fill(CARD))))] })
    await vi.waitFor(() => expect(threads).toHaveLength(1), { interval: 1 })
    vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 1000 * seconds)
    expect(
      await result.then(
        ({ status }) => status,
        ({ message }) => message,
      ),
    ).toContain(said)
  })
})
