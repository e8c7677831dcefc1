// A provider-held chain through two gateways, of which one has Valkey as its store. It needs Linux and
// micromamba.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { fileURLToPath } from 'node:url'
import { condaProgram } from '../support/conda.mjs'
import { interleave, report } from './measure.mjs'

const path = (name) => fileURLToPath(new URL(name, import.meta.url))
const VALKEY_PORT = '16379'
const children = []
process.on('exit', () => children.map((child) => child.kill('SIGKILL')))

async function start(program, args, ready, env = {}) {
  const child = spawn(program, args, { env, stdio: ['ignore', 'pipe', 'ignore'] })
  children.push(child)
  return new Promise((resolve) =>
    child.stdout.on('data', (data) => {
      const found = ready.exec(data)
      if (found) resolve({ url: found[1], pid: child.pid })
    }),
  )
}

let count = 0
const provider = createServer((request, response) =>
  request.resume().on('end', () => {
    const content = [{ type: 'output_text', text: 'Noted.' }]
    const output = [{ type: 'message', id: `msg_${++count}`, role: 'assistant', content }]
    response.setHeader('content-type', 'application/json')
    response.end(
      JSON.stringify({ id: `resp_${count}`, object: 'response', status: 'completed', output }),
    )
  }),
).listen(0, '127.0.0.1')
await once(provider, 'listening')
const valkey = condaProgram('valkey-server=9.1')
await start(valkey, ['--bind', '127.0.0.1', '--port', VALKEY_PORT, '--save', ''], /Ready/)
const serve = (env) =>
  start(
    process.execPath,
    [path('../../dist/cli.mjs'), 'serve', '--config', path('store.config.mjs'), '--port', '0'],
    /Listening on (\S+)/,
    {
      UPSTREAM: `http://127.0.0.1:${provider.address().port}`,
      RAILTRACE_TRACES_FILE: '/dev/null',
      ...env,
    },
  )
const [plain, shared] = [await serve(), await serve({ VALKEY_PORT })]

async function say({ url }, previous_response_id, turn) {
  const input = turn % 3 ? 'Go on, please.' : `Write to kim${turn}@example.org.`
  const body = JSON.stringify({ model: 'm', input, previous_response_id })
  const headers = { 'content-type': 'application/json', authorization: 'Bearer none' }
  return (await (await fetch(`${url}/v1/responses`, { method: 'POST', headers, body })).json()).id
}
async function converse(gateway, turns) {
  let id
  for (let turn = 0; turn < turns; turn++) id = await say(gateway, id, turn)
  return id
}
const readTicks = ({ pid }) =>
  readFileSync(`/proc/${pid}/stat`, 'utf8')
    .split(' ')
    .slice(13, 15)
    .reduce((sum, ticks) => sum + Number(ticks), 0)

console.log('A store: Valkey on loopback')
const [third, late] = [await converse(shared, 2), await converse(shared, 299)]
const [early, deep] = await interleave(
  { early: () => say(shared, third, 3), deep: () => say(shared, late, 300) },
  { rounds: 201, warmUp: 100 },
)
report(
  `turn 300, against turn 3 at ${early.ms.toFixed(2)} ms`,
  `${deep.ms.toFixed(2)} ms`,
  deep.ratio,
  { atMost: 1.5 },
)

const ticks = [0, 0]
for (let round = -2; round < 6; round++)
  for (const [at, gateway] of [plain, shared].entries()) {
    const before = readTicks(gateway)
    await Promise.all(Array.from({ length: 32 }, () => converse(gateway, 10)))
    if (round >= 0) ticks[at] += readTicks(gateway) - before
  }
report(
  "the gateway's CPU, against no store",
  `${((10 * ticks[1]) / 1920).toFixed(2)} ms`,
  ticks[1] / ticks[0],
  { atMost: 1.25 },
)
process.exit()
