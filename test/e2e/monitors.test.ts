import { expect, test } from 'vitest'
import { registered, runNode } from '../support/process.ts'
import { startReceiver } from '../support/receiver.ts'

test('flush() waits for a monitor, and one that never answers keeps no process alive', async () => {
  const { env, rails } = await startReceiver()
  const app = (check, end) =>
    registered(`import { block, createRails } from 'railtrace'
      import { startTelemetry } from 'railtrace/node'
      const rail = { name: 'trial', mode: 'monitor', timeoutMs: 600_000, check: ${check} }
      await createRails({ input: [rail] }).check({ messages: [{ role: 'user', content: 'hi' }] })
      ${end}`)
  await runNode(
    app(
      '() => new Promise((done) => setTimeout(done, 300, block()))',
      "await startTelemetry().flush(); process.kill(process.pid, 'SIGKILL')",
    ),
    env,
  )
  expect(rails()).toMatchObject([{ attributes: { 'rail.verdict': 'block' } }])
  expect((await runNode(app('() => new Promise(() => {})', ''), env)).code).toBe(0)
})
