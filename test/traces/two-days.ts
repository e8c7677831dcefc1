/** Two days of spans whose truth is known: yesterday's, and today's. */
import { writeFileSync } from 'node:fs'

export const LONG_NAME = 'a-very-long-rail-name-of-36-letters_'.replaceAll('-', '_')
export const TODAY = ['--since', '2026-12-24', '--until', '2026-12-25']
const HOUR = 3_600_000

export function writeTwoDays(path) {
  const lines = []
  let count = 0
  function addSpan(trip, name, start, attributes, parentSpanId) {
    const spanId = (++count).toString(16).padStart(16, '0')
    const span = {
      traceId: trip.padStart(32, '0'),
      spanId,
      parentSpanId,
      name,
      startTimeUnixNano: `${Math.round(start)}000000`,
      endTimeUnixNano: `${Math.round(start) + 1}000000`,
      attributes: Object.entries({ 'guardrails.roundtrip.id': `trip-${trip}`, ...attributes })
        .filter(([, value]) => value !== undefined)
        .map(([key, value]) => ({ key, value: { stringValue: String(value) } })),
    }
    lines.push(JSON.stringify({ resourceSpans: [{ scopeSpans: [{ spans: [span] }] }] }))
    return spanId
  }

  /** `times` round trips within one hour of today. Each check is `[name, verdict, { type, mode, stop }]`. */
  function add(times, hour, tenant, checks, conversation) {
    for (let at = 0; at < times; at++) {
      const [trip, start] = [String(count), Date.parse('2026-12-24') + (hour + at / times) * HOUR]
      const [stopper, verdict] = checks.find(([, , { stop } = {}]) => stop) ?? []
      const parent = addSpan(trip, 'guardrails.request', start, {
        'guardrails.status': stopper ? 'blocked' : 'passed',
        'guardrails.triggered_rail': stopper,
        'guardrails.failed': verdict === 'error' || undefined,
        'guardrails.label.tenant': tenant,
        'gen_ai.conversation.id': conversation,
      })
      for (const [name, verdict, { type = 'input', mode, stop } = {}] of checks) {
        const attributes = {
          'rail.name': name,
          'rail.type': type,
          'rail.verdict': verdict,
          'rail.mode': mode,
          'rail.stop': stop,
          'rail.reason': verdict === 'block' ? 'labels: override' : undefined,
          'error.type': verdict === 'error' ? 'RailTimeoutError' : undefined,
        }
        addSpan(trip, `guardrails.${type} ${name}`, start, attributes, parent)
      }
    }
  }
  const [input, output] = [
    ['injection', 'allow'],
    ['secrets', 'allow', { type: 'output' }],
  ]
  const blockBy = (name) => [[name, 'block', { stop: true }]]
  for (let hour = -24; hour < 24; hour++)
    for (const tenant of ['acme', 'zeta']) add(10, hour, tenant, [input, output])
  add(7, -10, 'acme', blockBy('injection'), 'c1')
  add(300, -10, 'zeta', blockBy('injection'), 'c1')
  add(12, 3, 'acme', blockBy('injection'))
  add(80, 15, 'acme', blockBy(LONG_NAME), 'two  spaces')
  add(54, 9, 'zeta', blockBy('injection'), 'c2')
  add(144, 11, 'zeta', [input, ['trial', 'block', { mode: 'monitor' }], output])
  for (const hour of [4, 20]) add(20, hour, 'other', [['judge', 'error', { stop: true }]], 'c3')
  add(28, 7, 'other', [input, ['service', 'error'], output])
  add(400, 13, 'other', [input])
  add(1, 22, 'other', [output], 'the-one')
  writeFileSync(path, lines.join('\n'))
}
