import { expect, onTestFinished, test, vi } from 'vitest'
import { ADDRESS, CARD, REFUSAL, user } from '../support/fixtures.ts'
import { freePort } from '../support/listen.ts'
import { makePdf, pdfPart } from '../support/pdf.mjs'
import { startProvider } from '../support/provider.ts'
import { posting } from '../support/wire.ts'
import { emptyApp, tarball } from './app.ts'

const DATE = '2026-09-01'
/** Wrangler would report to its vendor, and look for a newer version of itself. */
const OFFLINE = {
  WRANGLER_SEND_METRICS: 'false',
  WRANGLER_SEND_ERROR_REPORTS: 'false',
  WRANGLER_HIDE_BANNER: 'true',
}

const toWorker = (baseURL) => `
  import OpenAI from 'openai'
  import { createRails, patternRail, piiRail, secretsRail, withConversation } from 'railtrace'
  import { guardFetch } from 'railtrace/fetch'

  const words = patternRail({ name: 'words', patterns: { banned: /\\w*FORBIDDEN/ } })
  const rails = createRails({ input: [piiRail({ restore: true }), words], output: [secretsRail(), words] })
  const client = new OpenAI({ baseURL: '${baseURL}', apiKey: 'none', maxRetries: 0, fetch: guardFetch(rails) })

  export default {
    async fetch(request) {
      const { stream, ...body } = await request.json()
      const { completions } = client.chat
      const { choices } = await withConversation('chat-42', () =>
        stream ? completions.stream(body).finalChatCompletion() : completions.create(body),
      )
      return new Response(choices[0].message.content)
    },
  }`

const toConfig = (port) => `
  using Workerd = import "/workerd/workerd.capnp";
  const config :Workerd.Config = (
    services = [
      (name = "main", worker = (
        modules = [(name = "worker.js", esModule = embed "out/worker.js")],
        compatibilityDate = "${DATE}",
        compatibilityFlags = ["nodejs_compat"],
      )),
      (name = "internet", network = (allow = ["local"])),
    ],
    sockets = [(name = "http", address = "127.0.0.1:${port}", http = (), service = "main")],
  );`

test('a Worker that Wrangler has bundled masks, restores and blocks in workerd', async () => {
  const provider = await startProvider(({ messages }) => {
    const sent = JSON.stringify(messages)
    return sent.includes('Leak') ? 'FORBIDDEN' : `To ${/\[\w+_\d{6}]/.exec(sent)}`
  })
  const [app, port] = [emptyApp(22), await freePort()]
  await app.npm('install', '--ignore-scripts', tarball, 'openai', 'wrangler@4')
  app.write('worker.js', toWorker(provider.url))
  app.write('config.capnp', toConfig(port))
  const flags = `--dry-run --outdir out --name test --compatibility-date ${DATE} --compatibility-flags nodejs_compat`
  await app.run('node_modules/.bin/wrangler', ['deploy', 'worker.js', ...flags.split(' ')], {
    ...OFFLINE,
    HOME: app.cwd,
  })
  const { stdout: binary } = await app.start('node', ['-p', "require('workerd').default"]).exited
  const workerd = app.start(binary.trim(), ['serve', '--verbose', 'config.capnp'])
  onTestFinished(() => void workerd.child.kill('SIGKILL'))

  async function ask(content, stream) {
    const body = { model: 'fake', messages: [user(content)], stream }
    const response = await fetch(`http://127.0.0.1:${port}`, posting(body)).catch(() => undefined)
    expect(response?.status, workerd.output.stderr).toBe(200)
    return response.text()
  }
  await vi.waitFor(() => ask('hi'), { timeout: 20_000, interval: 200 })
  for (const stream of [false, true]) {
    const texts = [
      `${'word '.repeat(2000)}${ADDRESS}`,
      'FORBIDDEN',
      'Leak',
      [pdfPart(makePdf([CARD]))],
    ]
    expect(await Promise.all(texts.map((text) => ask(text, stream)))).toEqual([
      `To ${ADDRESS}`,
      REFUSAL,
      REFUSAL,
      `To ${CARD}`,
    ])
  }
  expect(JSON.stringify(provider.requests)).not.toMatch(/@example|4242|chat-42/)
})
