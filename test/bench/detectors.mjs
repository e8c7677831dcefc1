// piiRail and secretsRail on a kilobyte of prose, beside a peer's two checks, and on hostile text.
import { pii } from '@openai/guardrails/dist/checks/pii.js'
import { secretKeysCheck } from '@openai/guardrails/dist/checks/secret-keys.js'
import { piiRail, secretsRail } from 'railtrace'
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
report('both rails, against 0.3 ms', '', own.ms / CALLS / 0.3, { atMost: 1 })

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
  'eyJ',
  'sk-',
  '://a:',
  'bearer ',
  BEGIN,
  `${BEGIN}\nAAAA`,
  '["',
]) {
  const text = (length) => unit.repeat(length / unit.length)
  const [, large] = await interleave(
    { small: repeated(ours, text(2e4), 10), large: repeated(ours, text(2e5), 1) },
    { rounds: 3, warmUp: 1 },
  )
  report(JSON.stringify(unit), `${large.ms.toFixed(1)} ms`, 10 * large.ratio, { atMost: 15 })
}
