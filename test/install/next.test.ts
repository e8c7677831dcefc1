import { expect, onTestFinished, test, vi } from 'vitest'
import { recipe } from '../support/examples.ts'
import { freePort } from '../support/listen.ts'
import { pairs } from '../support/sdk.ts'
import { tarball } from './app.ts'
import { beside, GUARDRAILS_APP, PAIR } from './beside.ts'

test.each([false, true])('Next.js gives paired spans (@vercel/otel: %s)', async (vercel) => {
  const packages = 'next@16 react@19 react-dom@19 @vercel/otel@2 @openai/guardrails'
  const { write, run, start, env, receiver } = await beside(22, `${packages} ${tarball}`)
  const otel = vercel
    ? "(await import('@vercel/otel')).registerOTel({ serviceName: 'theirs' });"
    : ''
  write('next.config.mjs', recipe('next.config.mjs'))
  write('instrumentation.js', recipe('instrumentation.js').replace(/\/\/ With.*/, otel))
  const [, imports, body] = /^(.*?guardrails')(.*)$/s.exec(GUARDRAILS_APP)
  write(
    'app/chat/route.js',
    `${imports}\nexport async function POST() {${body}\nreturn new Response()}`,
  )
  const next = 'node_modules/next/dist/bin/next'
  await run('node', [next, 'build'])

  const port = await freePort()
  const server = start('node', [next, 'start', '-H', '127.0.0.1', '-p', port], {
    ...env,
    OTEL_BSP_SCHEDULE_DELAY: '100',
  })
  onTestFinished(() => void server.child.kill('SIGKILL'))
  await server.printed(/Ready/)
  expect((await fetch(`http://127.0.0.1:${port}/chat`, { method: 'POST' })).status).toBe(200)
  await vi.waitFor(() => expect(pairs(receiver.rails())).toEqual([PAIR]), 30_000)
  expect(receiver.rails()[0].service === 'theirs').toBe(vercel)
})
