// A day of traffic, made by repeating the demo's round trips with new IDs and times.
import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { appendFileSync, writeFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'

const CLI = fileURLToPath(new URL('../../dist/cli.mjs', import.meta.url))
const DAY_START = Date.parse('2026-12-24')
const hex = (seed, digits) => createHash('sha256').update(seed).digest('hex').slice(0, digits)
const chance = (seed) => Number.parseInt(hex(seed, 8), 16) / 2 ** 32
const read = (line, key) => new RegExp(`"${key}","value":{"stringValue":"(.*?)"`).exec(line)?.[1]

/** The lines of the demo's round trips, by the rail that blocked or would have, else by status. */
function recordDemo() {
  const env = { OTEL_TRACES_EXPORTER: 'otlp/stdout', OTEL_NODE_RESOURCE_DETECTORS: 'env' }
  const lines = execFileSync(process.execPath, [CLI, 'demo'], { env, encoding: 'utf8' }).match(
    /^\{.*/gm,
  )
  const trips = {}
  for (const root of lines.filter((line) => !line.includes('parentSpanId'))) {
    const id = read(root, 'guardrails.roundtrip.id')
    const own = lines.filter((line) => line.includes(id))
    const blocker = own.find((line) => /^(?:block|error)$/.test(read(line, 'rail.verdict')))
    const isAgent = read(root, 'gen_ai.conversation.id') === 'demo-agent'
    if (read(root, 'guardrails.operation') && !isAgent)
      trips[blocker ? read(blocker, 'rail.name') : read(root, 'guardrails.status')] = own
  }
  return trips
}

/** Writes at least this many spans, one to a line. In the afternoon, a few conversations probe the rails. */
export function writeSampleDay(path, spans) {
  const trips = recordDemo()
  writeFileSync(path, '')
  for (let [index, written] = [0, 0]; written < spans; index++) {
    const hour = (24 * written) / spans
    const probing = hour > 14 && hour < 17 ? 0.2 : 0.015
    const shares = {
      injection: probing,
      secrets: 0.012,
      'json-payload': hour > 20 && hour < 21 ? 0.08 : 0,
      legal: 0.02,
      modified: 0.12,
      passed: 1,
    }
    const kind = Object.keys(shares).find((name) => chance(name + index) < shares[name])
    const conversation =
      kind === 'injection' && probing > 0.1
        ? 9000 + Math.floor(12 * chance(`c${index}`) ** 2)
        : index >> 2
    const first = Math.min(
      ...trips[kind].map((line) => /"startTimeUnixNano":"(\d+)/.exec(line)[1] / 1e6),
    )
    const start = BigInt(Math.round(DAY_START + hour * 3_600_000) + 1) * 1_000_000n
    const pace = 0.5 + chance(`pace${index}`)
    const ids = new Map()
    const renew = (id) => {
      const digits = hex(id + index, id.length)
      return ids
        .set(
          id,
          id.replace(/[\da-f]/g, (_, at) => digits[at]),
        )
        .get(id)
    }
    const text = trips[kind]
      .join('\n')
      .replace(
        /(?<=UnixNano":")\d+/g,
        (time) => start + BigInt(Math.round((time - first * 1e6) * pace)),
      )
      .replace(
        /(?<=(?:Id|(?:roundtrip|request)\.id","value":\{"stringValue)":")[\da-f-]{16,}/g,
        (id) => ids.get(id) ?? renew(id),
      )
      .replace(
        /(?=\{"key":"gen_ai\.conversation\.id")/g,
        `{"key":"guardrails.label.tenant","value":{"stringValue":"tenant-${conversation % 40}"}},`,
      )
      .replace(
        /(?<="gen_ai\.conversation\.id","value":\{"stringValue":")[^"]+/g,
        `chat-${conversation}`,
      )
    appendFileSync(path, `${text}\n`)
    written += trips[kind].length
  }
}
