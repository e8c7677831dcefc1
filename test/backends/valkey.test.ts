/** Three gateways that take turns, and a real Valkey. */
import fc from 'fast-check'
import { expect, onTestFinished, test, vi } from 'vitest'
import { condaProgram } from '../support/conda.mjs'
import { freePort } from '../support/listen.ts'
import { startProgram, writeFiles } from '../support/process.ts'
import { startServe } from '../support/serve.ts'
import { plan, startUsers } from '../tokens/many-users.ts'

async function startValkey(port) {
  const args = ['--bind', '127.0.0.1', '--port', String(port), '--save', '']
  const started = startProgram(condaProgram('valkey-server=9.1'), args, { cwd: writeFiles({}) })
  onTestFinished(() => void started.child.kill('SIGKILL'))
  await started.printed(/Ready to accept/)
  return started
}

test.each([
  ['responses', true],
  ['messages', false],
])(
  'in %s (streamed: %s), everyone gets their own values, also while a replica dies and Valkey restarts',
  async (protocol, streams) => {
    const port = await freePort()
    const valkey = await startValkey(port)
    const { play, ran, url } = await startUsers(protocol, streams)
    const config = `import { createKeyv } from '@keyv/valkey'
    import { createRails, piiRail, secretsRail, toolRail } from 'railtrace'
    const store = createKeyv('redis://127.0.0.1:${port}').on('error', () => {})
    const rails = createRails({ store, input: [piiRail({ restore: true }), secretsRail()], output: [secretsRail()], toolCall: [toolRail()] })
    export default { only: { rails, upstream: { url: '${url}' } } }`
    const start = () => startServe(config, { OTEL_TRACES_EXPORTER: 'none' })
    const servers = await Promise.all([start(), start(), start()])
    const replicas = servers.map(
      (_, at) => (address, init) => fetch(servers[at].url + new URL(address).pathname, init),
    )
    const plans = fc
      .sample(plan, { seed: 42, numRuns: 9 })
      .map((given) => ({ ...given, history: 'held' }))

    for (const given of plans.slice(0, 4)) await play(given, replicas, true)
    let count = 0
    const failing = replicas.map((replica) => async (...request) => {
      if (++count === 3) {
        for (const { child } of [valkey, servers[0]]) child.kill('SIGKILL')
        servers[0] = await start()
      } else if (count === 6) await startValkey(port)
      return replica(...request)
    })
    await play(plans[4], failing, false)
    // The clients reconnect by themselves.
    await vi.waitFor(() => play(plans[5], replicas, true), { timeout: 30_000, interval: 1000 })
    for (const given of plans.slice(6)) await play(given, replicas, true)
    expect(ran.held).toBeGreaterThan(10)
  },
  300_000,
)
