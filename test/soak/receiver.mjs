import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'

/**
 * An OTLP/JSON receiver on loopback that can slow down, stall, die and return. It keeps counts, not
 * spans, and becomes this process's only backend.
 */
export async function startFlakyReceiver(planted) {
  // The IDs are kept as numbers in typed arrays, so that they do not look like a leak in the heap.
  const counts = {
    received: 0,
    leaks: 0,
    blocks: new DistinctIds(),
    blockedRequests: new DistinctIds(),
  }
  let state = 'up'
  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => '')
    if (body.includes(planted)) counts.leaks++
    if (state === 'stalled' || state === 'dead') return
    for (const span of body.split('"spanId":"').slice(1)) {
      counts.received++
      if (span.includes('"rail.stop"')) counts.blocks.add(span)
      else if (span.includes('"guardrails.triggered_rail"')) counts.blockedRequests.add(span)
    }
    if (state === 'slow') await sleep(3000)
    response.end('{}')
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const { port } = server.address()
  for (const name of Object.keys(process.env))
    if (/^(?:OTEL|RAILTRACE)_/.test(name)) delete process.env[name]
  process.env.OTEL_EXPORTER_OTLP_ENDPOINT = `http://127.0.0.1:${port}`
  return {
    counts,
    become(next) {
      if (state === 'dead') server.listen(port, '127.0.0.1')
      if (next === 'dead') server.close().closeAllConnections()
      state = next
    },
  }
}

/** A retry can deliver a span twice. */
class DistinctIds {
  #ids = new BigUint64Array(2_000_000)
  #count = 0

  add(span) {
    this.#ids[this.#count++] = BigInt(`0x${span.slice(0, 16)}`)
  }

  get size() {
    return new Set(this.#ids.subarray(0, this.#count)).size
  }
}
