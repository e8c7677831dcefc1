import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import OpenAI from 'openai'
import { expect, onTestFinished, test } from 'vitest'
import { parse, stringify } from 'yaml'
import { condaProgram } from '../support/conda.ts'
import { ADDRESS, LONG, saying, toArray } from '../support/fixtures.ts'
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
  const both = [piiRail({ mask: true }), patternRail({ name: 'words', patterns: { banned: 'FORBIDDEN' } })]
  export default createRails({ input: both, output: both })`

/** LiteLLM with the guardrail of the guide, before a loopback model. */
async function startLiteLlm(server, provider) {
  const guide = readFileSync(join(ROOT, 'docs/guides/gateway.md'), 'utf8')
  const config = parse(/```yaml\n(.*?)```/s.exec(guide)[1].replace('http://127.0.0.1:8080', server))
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
  const baseURL = `http://127.0.0.1:${port}`
  const defaultHeaders = { 'x-litellm-session-id': 'chat-42' }
  return new OpenAI({ baseURL, apiKey: 'none', maxRetries: 0, defaultHeaders }).chat.completions
}

test("the real LiteLLM proxy's calls are paired, masked and blocked", {
  timeout: 600_000,
}, async () => {
  const provider = await startProvider(({ messages: [{ content }], stream }) => {
    if (content === 'leak') return `${LONG}FORBIDDEN ${LONG}`
    return stream ? LONG : `Ask ${ADDRESS}`
  })
  const file = join(writeFiles({}), 'traces.jsonl')
  const server = await startServe(RAILS, {
    RAILTRACE_API_KEY: 'secret',
    RAILTRACE_TRACES_FILE: file,
  })
  const chat = await startLiteLlm(server.url, provider.url)
  const ask = (text, more) => chat.create(saying(text, { model: 'chat', ...more }))
  const read = async (text) =>
    (await toArray(await ask(text, { stream: true })))
      .map(({ choices }) => choices[0]?.delta.content ?? '')
      .join('')

  expect((await ask(`I am ${ADDRESS}`)).choices[0].message.content).toBe('Ask [EMAIL]')
  expect(provider.requests[0].body.messages[0].content).toBe('I am [EMAIL]')
  expect(await read('hi')).toBe(LONG)
  await expect(ask('FORBIDDEN')).rejects.toThrow(/can't help/)
  await expect(read('leak')).rejects.toThrow(/can't help/)
  expect(provider.requests).toHaveLength(3)

  const { stdout: log } = await server.stop()
  const report = JSON.parse((await runNode([CLI, 'report', '--from', file, '--json'])).stdout)
  expect(log.split('\n').length, 'a stream is many calls').toBeGreaterThan(40)
  expect(report).toMatchObject({
    roundTrips: { total: 4, passed: 1, modified: 1, blocked: 2, unpaired: 0 },
    conversations: [{ id: 'chat-42', roundTrips: 4 }],
    warnings: [],
  })
  expect(report.rails.filter(({ name }) => name === 'words')).toMatchObject([
    { type: 'input', checked: 4, block: 1 },
    { type: 'output', checked: 3, block: 1 },
  ])
})
