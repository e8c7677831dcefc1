// piiRail and secretsRail on a kilobyte of prose, beside a peer's two checks, and on hostile text.

import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { setTimeout as sleep } from 'node:timers/promises'
import { pii } from '@openai/guardrails/dist/checks/pii.js'
import { secretKeysCheck } from '@openai/guardrails/dist/checks/secret-keys.js'
import { createRails, piiRail, secretsRail } from 'railtrace'
import { guardFetch } from 'railtrace/fetch'
import { interleave, report } from './measure.mjs'

const CALLS = 200
const PROSE =
  'On 12 March 2026 we shipped order 48213 to the depot, and the customer paid $1,249.50 for it. Version 2.4.1 of the app shows the wrong date; please look into it before Friday. '
    .repeat(6)
    .slice(0, 1024)
const rails = [piiRail({ mask: true }), secretsRail({ mask: true })]
const ours = async (text) => {
  for (const rail of rails) await rail.check({ type: 'input', text })
}
const entities = [
  'EMAIL_ADDRESS',
  'PHONE_NUMBER',
  'CREDIT_CARD',
  'IBAN_CODE',
  'IP_ADDRESS',
  'US_SSN',
]
const peer = async (text) => {
  await pii({}, text, { entities, block: false, detect_encoded_pii: false })
  await secretKeysCheck({}, text, { threshold: 'balanced' })
}
const repeated = (run, text, calls) => async () => {
  for (let count = 0; count < calls; count++) await run(text)
}

console.log('Detectors: a kilobyte of prose')
const [theirs, own] = await interleave({
  peer: repeated(peer, PROSE, CALLS),
  ours: repeated(ours, PROSE, CALLS),
})
report('@openai/guardrails', `${(theirs.ms / CALLS).toFixed(3)} ms`, 1)
report('both rails', `${(own.ms / CALLS).toFixed(3)} ms`, own.ratio, { atMost: 1 })
report('both rails, against 0.1 ms', '', own.ms / CALLS / 0.1, { atMost: 1 })

async function timeTenfold(name, unit, size, atMost) {
  const text = (length) => ''.padEnd(length, unit)
  const [, large] = await interleave(
    { small: repeated(ours, text(size), 10), large: repeated(ours, text(10 * size), 1) },
    { rounds: 5, warmUp: 1 },
  )
  report(name, `${large.ms.toFixed(1)} ms`, 10 * large.ratio, { atMost })
}

console.log('Detectors: ten times a hostile text, 20 to 200 KB')
const BEGIN = ['-----BEGIN', 'PRIVATE KEY-----'].join(' ')
for (const unit of [
  'a',
  '1',
  '1 ',
  '+1 ',
  '4111 ',
  'a@',
  'a@b.cc ',
  'a.',
  '1.',
  '1:',
  '::',
  'DE11',
  '\x1b[0m%40',
  'password={{',
  '| key | ',
  'eyJ',
  'sk-',
  '://a:',
  'bearer ',
  BEGIN,
  `${BEGIN}\nAAAA`,
  '["',
  'key=',
  'password:',
  'token" ',
  ' -u a',
  'cvv ',
])
  await timeTenfold(JSON.stringify(unit), unit, 2e4, 15)

console.log('Detectors: ten times a text with few spaces, 100 KB to 1 MB')
for (const [name, unit] of Object.entries({
  Chinese: '订单48213已于2026年3月12日发货，请在周五之前查看。',
  'minified code': 'function(a,b){return(a.x+b.y)*48213};',
  base64: randomBytes(30_000).toString('base64'),
}))
  await timeTenfold(name, unit, 1e5, 12)

console.log('Detectors: the longest that a request of 16 MB holds the event loop, against 200 ms')
const fill = (unit, size = 16e6) => unit.repeat(size / unit.length)
const user = (content) => ({ role: 'user', content })
const send = guardFetch(createRails({ input: rails }), { fetch: async () => Response.json({}) })
for (const [name, messages] of Object.entries({
  prose: [user(fill(PROSE))],
  'prose with addresses': [user(fill(`${PROSE} pat@example.com `))],
  JSON: [user(`[${fill('{"id":48213,"note":"shipped\\n"},')}0]`)],
  '4,000 messages': Array.from({ length: 4000 }, (_, at) => user(at + fill(PROSE, 4096))),
})) {
  const body = JSON.stringify({ messages })
  const delay = monitorEventLoopDelay({ resolution: 1 })
  delay.enable()
  await sleep(10)
  await (await send('http://127.0.0.1/v1/chat/completions', { method: 'POST', body })).text()
  await sleep(10)
  delay.disable()
  report(name, `${(delay.max / 1e6).toFixed(0)} ms`, delay.max / 200e6, { atMost: 1 })
}

const FIRST = `import { piiRail } from 'railtrace'
  const rail = piiRail({ restore: true })
  const start = performance.now()
  await rail.check({ type: 'input', text: 'Mail pat@example.com the bill for order 48213.' })
  console.log((performance.now() - start).toFixed(1))`
const first = execFileSync(process.execPath, ['--input-type=module', '-e', FIRST])
console.log(`Detectors: the first check of piiRail in a new process takes ${Number(first)} ms`)
