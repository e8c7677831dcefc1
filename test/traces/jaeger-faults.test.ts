import { expect, test } from 'vitest'
import { listen, sendJson } from '../support/listen.ts'
import { CLI, runNode } from '../support/process.ts'

const hex = (number, digits) => number.toString(16).padStart(digits, '0')
const toAttribute = ([key, stringValue]) => ({ key, value: { stringValue } })

/** A store that reads only the newest 3 × `num_traces` spans for a search, as Cassandra's does. */
function startStore(toStart) {
  const spans = Array.from({ length: 700 * 6 }, (_, index) => {
    const trip = Math.floor(index / 6)
    const start = `${Date.now() - 3_600_000 + toStart(trip, index % 6)}000000`
    const attributes = {
      'guardrails.roundtrip.id': `r${trip}`,
      'rail.name': 'own',
      'rail.type': 'input',
      'rail.verdict': 'allow',
    }
    return {
      traceId: hex(trip + 1, 32),
      spanId: hex(index + 1, 16),
      startTimeUnixNano: start,
      endTimeUnixNano: start,
      attributes: Object.entries(attributes).map(toAttribute),
    }
  }).sort((a, b) => b.startTimeUnixNano - a.startTimeUnixNano)
  return listen(({ url }, _body, response) => {
    if (url.endsWith('/services')) return sendJson(response, { services: ['app'] })
    const query = new URL(url, 'http://store').searchParams
    const [min, max] = ['min', 'max'].map((end) => Date.parse(query.get(`query.start_time_${end}`)))
    const newest = spans
      .filter(({ startTimeUnixNano: nanos }) => nanos / 1e6 >= min && nanos / 1e6 <= max)
      .slice(0, 3 * query.get('query.num_traces'))
    const found = new Set(newest.map(({ traceId }) => traceId))
    const scopeSpans = [{ spans: spans.filter(({ traceId }) => found.has(traceId)) }]
    sendJson(response, { result: { resourceSpans: [{ scopeSpans }] } })
  })
}

test.each([
  ['one after another', (trip, span) => 1000 * trip + span],
  ['with some that last long', (trip, span) => (trip % 50 === 0 && span === 0 ? 0 : 1000 * trip)],
  ['all at once', () => 0],
])('a short page is not taken for the last, with round trips %s', async (_, toStart) => {
  const { stdout } = await runNode([CLI, 'report', '--json', '--from', await startStore(toStart)])
  expect(JSON.parse(stdout)).toMatchObject({ roundTrips: { total: 700 }, warnings: [] })
})

test.each([
  ['storage is down', /Jaeger.* failed: it answered 500/],
  ['trace not found', /was not found/],
])('a 500 that says "%s" gives %s', async (message, expected) => {
  const url = await listen((request, _body, response) =>
    request.url.endsWith('/services')
      ? sendJson(response, {})
      : sendJson(response, { error: { message } }, 500),
  )
  expect((await runNode([CLI, 'show', 'a'.repeat(32), '--from', url])).stderr).toMatch(expected)
})

test('show reads the period once if Jaeger ignores its filters', async () => {
  const url = await startStore((trip, span) => 1000 * trip + span)
  const asked = []
  const counting = await listen(async (request, _body, response) => {
    asked.push(request.url)
    sendJson(response, await (await fetch(url + request.url)).json())
  })
  await runNode([CLI, 'report', '--from', counting])
  const { length: forOnePass } = asked.splice(0)
  const { stdout, stderr } = await runNode([CLI, 'show', 'r7', '--from', counting])
  expect([stdout, stderr]).toEqual([
    expect.stringContaining('round trip r7 '),
    expect.stringContaining('ignores filters'),
  ])
  expect(asked.length).toBeLessThanOrEqual(forOnePass + 2)
})
