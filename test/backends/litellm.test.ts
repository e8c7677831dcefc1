import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import Anthropic from '@anthropic-ai/sdk'
import OpenAI from 'openai'
import { expect, onTestFinished, test } from 'vitest'
import { parse, stringify } from 'yaml'
import { condaProgram } from '../support/conda.mjs'
import { ADDRESS, LONG, saying } from '../support/fixtures.ts'
import { freePort } from '../support/listen.ts'
import { CLI, ROOT, runNode, startProgram, writeFiles } from '../support/process.ts'
import { startProvider } from '../support/provider.ts'
import { startServe } from '../support/serve.ts'

/** What the proxy imports beyond the library's own dependencies. */
const PROXY_PACKAGES =
  'python=3.12 apscheduler backoff boto3 cryptography email-validator fastapi mcp orjson pyjwt pynacl python-multipart pyyaml rich uvicorn uvloop websockets'

/** It would download each of these at its start. */
const OFFLINE = Object.fromEntries(
  ['MODEL_COST_MAP', 'ANTHROPIC_BETA_HEADERS', 'BLOG_POSTS', 'POLICY_TEMPLATES'].map((name) => [
    `LITELLM_LOCAL_${name}`,
    'True',
  ]),
)

/** The proxy imports `fastapi_sso` for its login page, which no test opens. conda-forge has no such package. */
const NO_LOGIN = `
import sys, types, pydantic
module = types.ModuleType('fastapi_sso')
module.OpenID = module.DiscoveryDocument = module.MicrosoftSSO = type('Unused', (pydantic.BaseModel,), {})
for name in ('', '.sso', '.sso.base', '.sso.microsoft'): sys.modules['fastapi_sso' + name] = module`

const RAILS = `
  import { createRails, patternRail, piiRail } from 'railtrace'
  const words = patternRail({ name: 'words', patterns: { banned: 'FORBIDDEN' } })
  const rails = createRails({ input: [piiRail({ restore: true }), words], output: [piiRail({ mask: true }), words] })
  export default { chat: rails, other: createRails({}) }`

/** How a client asks in each protocol. */
const PROTOCOLS = {
  chat: ({ openai }, text, stream) =>
    openai.chat.completions.create(saying(text, { model: 'chat', stream })),
  responses: ({ openai }, input, stream) =>
    openai.responses.create({ model: 'chat', input, stream }),
  messages: ({ anthropic }, text, stream) =>
    anthropic.messages.create(saying(text, { model: 'chat', max_tokens: 999, stream })),
}

function toClients(baseURL) {
  const defaultHeaders = { 'x-litellm-session-id': 'chat-42' }
  const options = { apiKey: 'none', maxRetries: 0, defaultHeaders }
  return {
    openai: new OpenAI({ ...options, baseURL: `${baseURL}/v1` }),
    anthropic: new Anthropic({ ...options, baseURL }),
  }
}

/** Everything that a client gets, as JSON, and then its error. */
async function receive(asking) {
  const got = []
  try {
    const reply = await asking
    if (reply[Symbol.asyncIterator]) for await (const event of reply) got.push(event)
    else got.push(reply)
  } catch ({ message }) {
    got.push(message)
  }
  return JSON.stringify(got)
}

function answer(body) {
  const prompt = JSON.stringify(body.messages ?? body.input)
  if (prompt.includes('a banned word')) return { chunks: ['It is ', 'FORBIDDEN', '.'] }
  if (prompt.includes('an address')) return { chunks: ['Ask ', 'sam@example.org', '.'] }
  return {
    chunks: ['Hello ', /\[EMAIL_\d+\]/.exec(prompt)?.[0] ?? 'there', ...LONG.split(/(?<= )/)],
  }
}

/** LiteLLM before a loopback model. With `server`, it has the guardrail of the guide. */
async function startLiteLlm(provider, server) {
  const guide = readFileSync(join(ROOT, 'docs/guides/gateway.md'), 'utf8')
  const yaml = /```yaml\n(.*?)```/s.exec(guide)[1]
  const config = server && parse(yaml.replace('http://127.0.0.1:8080', server))
  const litellm_params = { model: 'openai/fake', api_base: provider, api_key: 'none' }
  const cwd = writeFiles({
    'sitecustomize.py': NO_LOGIN,
    'config.yaml': stringify({ ...config, model_list: [{ model_name: 'chat', litellm_params }] }),
  })
  const [port, nowhere] = [await freePort(), `http://127.0.0.1:${await freePort()}`]
  const proxy = { HTTP_PROXY: nowhere, HTTPS_PROXY: nowhere, NO_PROXY: '127.0.0.1' }
  const started = startProgram(
    condaProgram('litellm=1.82.6', 'litellm', ...PROXY_PACKAGES.split(' ')),
    `--config config.yaml --host 127.0.0.1 --port ${port} --telemetry False`.split(' '),
    { cwd, env: { ...OFFLINE, ...proxy, PYTHONPATH: cwd, RAILTRACE_API_KEY: 'secret' } },
  )
  onTestFinished(() => void started.child.kill('SIGKILL'))
  await started.printed(/Uvicorn running on/, 120_000)
  return `http://127.0.0.1:${port}`
}

const SLOW = { timeout: 600_000 }

test('the real LiteLLM proxy masks, restores and blocks through the webhook', SLOW, async () => {
  const provider = await startProvider(answer)
  const file = join(writeFiles({}), 'traces.jsonl')
  const env = { RAILTRACE_API_KEY: 'secret', RAILTRACE_TRACES_FILE: file }
  const server = await startServe(RAILS, env)
  const clients = toClients(await startLiteLlm(provider.url, server.url))

  for (const [name, ask] of Object.entries(PROTOCOLS)) {
    const get = (text, stream = false) => receive(ask(clients, text, stream))
    expect.soft(await get(`I am ${ADDRESS}`), name).toContain(`Hello ${ADDRESS}`)
    expect.soft(await get('hi', true), name).not.toContain("can't help")
    for (const text of ['FORBIDDEN', 'Say a banned word', 'Say an address']) {
      const got = await get(text)
      expect.soft(got, `${name}: ${text}`).toContain("can't help")
      expect.soft(got, `${name}: ${text}`).not.toMatch(/FORBIDDEN|sam@/)
    }
  }
  expect(provider.requests).toHaveLength(12)
  expect(JSON.stringify(provider.requests)).not.toContain(ADDRESS)

  await server.stop()
  const report = JSON.parse((await runNode([CLI, 'report', '--from', file, '--json'])).stdout)
  expect(report).toMatchObject({
    roundTrips: { total: 15, passed: 3, modified: 3, blocked: 9, unpaired: 0 },
    warnings: [],
  })
  expect(report.conversations[0].id).toBe('chat-42')
})

test('in front of LiteLLM, nothing leaves a stream before its check', SLOW, async () => {
  const provider = await startProvider(answer)
  const upstream = `${await startLiteLlm(provider.url)}/v1`
  const clients = toClients((await startServe(RAILS, {}, ['--upstream', upstream])).url)

  for (const [name, ask] of Object.entries(PROTOCOLS)) {
    const get = (text) => receive(ask(clients, text, true))
    expect.soft(await get(`I am ${ADDRESS}`), name).toContain(ADDRESS)
    const [blocked, masked] = [await get('Say a banned word'), await get('Say an address')]
    expect.soft(blocked, name).toContain("can't help")
    expect.soft(masked, name).toContain('[EMAIL]')
    expect.soft(blocked + masked, name).not.toMatch(/FORBIDDEN|sam@/)
  }
  expect(JSON.stringify(provider.requests)).not.toContain(ADDRESS)
})
