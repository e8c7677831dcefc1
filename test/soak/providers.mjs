// The part of the server's soak in which the provider is the load: many open streams, long tool calls, and replies that never end.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { text } from 'node:stream/consumers'
import { gzipSync } from 'node:zlib'
import { ROUTES, toBody } from './bodies.mjs'

const STREAM = { 'content-type': 'text/event-stream' }
const WORDS = 'word '.repeat(13_000)
const BOMB = Buffer.concat(Array(400).fill(gzipSync(Buffer.alloc(2 ** 20, 32))))

const chunk = (delta, finish_reason = null) =>
  `data: ${JSON.stringify({ id: `chatcmpl-${'x'.repeat(29)}`, object: 'chat.completion.chunk', created: 1, model: 'a-model-2026-01-01', service_tier: 'default', system_fingerprint: 'fp_0123456789', choices: [{ index: 0, delta, logprobs: null, finish_reason }], obfuscation: Math.random().toString(36).slice(5) })}\n\n`
const END = `${chunk({}, 'stop')}data: [DONE]\n\n`
const call = (fields) => chunk({ tool_calls: [{ index: 0, ...fields }] })

async function pour(response, head, piece, headers = STREAM) {
  response.writeHead(200, headers).write(head)
  for (let count = 0; !response.destroyed; count++)
    if (!response.write(piece(count)))
      await new Promise((resolve) => {
        const go = () => resolve(response.off('drain', go).off('close', go))
        response.on('drain', go).on('close', go)
      })
}

/** The replies that stay open until every request of their round has come, or has been refused. */
let round
const holding = (head, rest) => async (response) => {
  response.writeHead(200, STREAM).write(head())
  round.arrive()
  await round.full
  response.end(rest + END)
}

/** By name: how many clients ask at once, what the provider does, and what each client has to get. */
const CASES = {
  'open streams': [2000, holding(() => chunk({ content: 'word' }).repeat(30), ''), /\[DONE\]/],
  'long prompts': [400, holding(() => chunk({ content: 'word' }), ''), /\[DONE\]/, 200_000],
  'held tool calls': [
    100,
    holding(
      () =>
        call({ id: 'c1', function: { name: 'write', arguments: '{"text":"' } }) +
        Array.from({ length: 3000 }, () => call({ function: { arguments: 'word' } })).join(''),
      call({ function: { arguments: '"}' } }),
    ),
    /\[DONE\]/,
  ],
  'an endless stream': [
    4,
    (response) => pour(response, '', () => chunk({ content: WORDS })),
    /"error"/,
  ],
  'an endless tool call': [
    4,
    (response) =>
      pour(response, call({ id: 'c1', function: { name: 'a' } }), (at) =>
        call({ function: { arguments: 'a' }, at }),
      ),
    /"error"/,
  ],
  'an endless event': [4, (response) => pour(response, 'data: {"a":"', () => WORDS), /"error"/],
  'an endless reply': [
    4,
    (response) => pour(response, '{"a":"', () => WORDS, { 'content-type': 'application/json' }),
    /"error"/,
  ],
  'a reply of brackets': [
    4,
    (response) =>
      response
        .writeHead(200, { 'content-type': 'application/json' })
        .end(`{"a":[${'{},'.repeat(6e6)}0]}`),
    /"error"/,
  ],
  'a small file that unpacks to 400 MB': [
    4,
    (response) =>
      response
        .writeHead(200, { 'content-type': 'application/json', 'content-encoding': 'gzip' })
        .end(BOMB),
    /"error"/,
  ],
  silence: [
    4,
    (response) => response.writeHead(200, STREAM).write(chunk({ content: 'word' })),
    /upstream_timeout/,
  ],
}

/** Answers a request of this part, and says whether it was one. */
export function playProvider(body, response) {
  const play = CASES[/"user":"([^"]+)"/.exec(body.slice(-200))?.[1]]?.[1]
  play?.(response)
  return play !== undefined
}

export async function runCases(open) {
  for (const [user, [count, , expected, size = 50]] of Object.entries(CASES)) {
    const route = { ...ROUTES.chat, config: user === 'silence' ? 'impatient' : 'upstream' }
    const body = toBody(route, [{ role: 'user', content: 'word '.repeat(size / 5) }], {
      stream: true,
      user,
    })
    let [arrived, wake, fill] = [0, undefined, undefined]
    round = {
      full: new Promise((resolve) => (fill = resolve)),
      arrive() {
        if (++arrived === count) fill()
        wake?.()
      },
    }
    const [start, answers] = [performance.now(), []]
    for (let sent = 0; sent < count; sent++) {
      // Clients come a few at a time, as the engine's queue is no part of this.
      while (count > 4 && sent - arrived >= 20) await new Promise((resolve) => (wake = resolve))
      answers.push(
        once(open(route, { 'content-length': body.length }).end(body), 'response').then(
          async ([response]) => {
            if (response.statusCode !== 200) round.arrive()
            return assert.match((await text(response)).slice(-400), expected)
          },
        ),
      )
    }
    await Promise.all(answers)
    console.log(`${count} clients, ${user}: ${((performance.now() - start) / 1000).toFixed(1)} s`)
  }
}
