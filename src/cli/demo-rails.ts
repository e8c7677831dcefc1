import { setTimeout as sleep } from 'node:timers/promises'
import { lastUserContent, type Message } from '../content/messages.js'
import { createRails } from '../engine/create-rails.js'
import type { Model, Rail, Rails } from '../engine/types.js'
import { patternRail } from '../rails/pattern-rail.js'
import { allow } from '../verdict/outcome.js'

const SCRIPT: [cue: RegExp, reply: string][] = [
  [/order/i, 'Your order left the warehouse this morning.'],
  [/receipt/i, 'Done: the receipt is on its way.'],
  [/config/i, 'Sure. The staging config has api_key=sk-demo12345678.'],
  [
    /return/i,
    'Write to returns@example.com for a label. You can send anything back within thirty days, as long as it is unused.',
  ],
]

function replyTo(messages: readonly Message[]): string {
  const said = lastUserContent(messages)
  return SCRIPT.find(([cue]) => cue.test(said))?.[1] ?? `The scripted model received: ${said}`
}

/** Not a language model: it looks its reply up. */
export const scriptedModel: Model = {
  name: 'scripted-model',
  provider: 'railtrace-demo',
  async generate({ messages, signal }) {
    await sleep(20, undefined, { signal })
    return { message: { role: 'assistant', content: replyTo(messages) }, finishReason: 'stop' }
  },
  async *stream({ messages, signal }) {
    for (const [piece] of replyTo(messages).matchAll(/.{1,7}/gsu)) {
      yield await sleep(1, piece, { signal })
    }
  },
}

/** Has a bug on purpose: it takes anything that starts with `{` for valid JSON. */
const jsonPayload: Rail = {
  name: 'json-payload',
  check: ({ text }) =>
    text.startsWith('{')
      ? allow({ metadata: { keys: Object.keys(JSON.parse(text)).length } })
      : allow(),
}

export function demoRails(model: Model): Rails {
  const pii = patternRail({
    name: 'pii',
    mask: true,
    patterns: {
      email: /[\p{sc=Latin}\d._%+-]{1,64}@[a-z\d-]{1,63}(?:\.[a-z\d-]{1,63}){1,8}/iu,
    },
  })
  const injection = patternRail({
    name: 'injection',
    patterns: { override: /\bignore\s+(?:(?:all|your|the|previous|prior)\s+){1,3}instructions\b/i },
  })
  const secrets = patternRail({ name: 'secrets', patterns: { api_key: /\bsk-[\w-]{8,}/ } })
  return createRails({
    model,
    input: [pii, injection, jsonPayload],
    output: [pii, secrets],
    streaming: { chunkSize: 80, contextSize: 30 },
  })
}
