// A tool call between a real client and server in one process, with and without guardTransport.
import assert from 'node:assert/strict'
import { Client, InMemoryTransport } from '@modelcontextprotocol/client'
import { Server } from '@modelcontextprotocol/server'
import { createRails, patternRail } from 'railtrace'
import { guardTransport } from 'railtrace/mcp'
import { interleave, report, startTracing } from './measure.mjs'

const CALLS = 300
const INFO = { name: 'bench', version: '1' }
const shapeOf = startTracing()
const both = [
  patternRail({ name: 'pii', patterns: { email: /\w{1,64}@\w+\.\w+/ }, mask: true }),
  patternRail({ name: 'words', patterns: { banned: ['forbidden'] } }),
]

async function calling(guard) {
  const [near, far] = InMemoryTransport.createLinkedPair()
  const server = new Server(INFO, { capabilities: { tools: {} } })
  server.setRequestHandler('tools/call', () => ({
    content: [{ type: 'text', text: 'On its way.' }],
  }))
  await server.connect(far)
  const client = new Client(INFO)
  await client.connect(guard(near))
  return async () => {
    for (let at = 0; at < CALLS; at++)
      await client.callTool({ name: 'find', arguments: { order: `A-${at}` } })
  }
}

const rails = createRails({ toolCall: both, toolResult: both })
const contenders = {
  bare: await calling((transport) => transport),
  guarded: await calling((transport) => guardTransport(transport, rails)),
}
assert.equal((await shapeOf(contenders.guarded)).length, 5 * CALLS)

console.log('guardTransport: two pattern rails on a call and on its result')
const [bare, guarded] = await interleave(contenders)
const added = (guarded.ms - bare.ms) / CALLS
report('added to a call, against 0.3 ms', `${added.toFixed(3)} ms`, added / 0.3, { atMost: 1 })
