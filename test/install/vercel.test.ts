import { describe, expect, test } from 'vitest'
import { REGISTER } from '../support/process.ts'
import { tarball } from './app.ts'
import { beside, CHECK } from './beside.ts'

describe.each([20, 22, 24])('on Node %i', (major) => {
  test.each([
    ['@vercel/otel@2', tarball],
    [tarball, '@vercel/otel@2'],
  ])('installing %s and then %s gives spans through @vercel/otel', async (...installs) => {
    const { node, write, receiver } = await beside(major, ...installs)
    write(
      'otel.mjs',
      `import { registerOTel } from '@vercel/otel'; registerOTel({ serviceName: 'theirs' })`,
    )
    const flush = `\nawait (await import('railtrace/node')).startTelemetry().flush()`
    await node(CHECK + flush, [...REGISTER, '--import', './otel.mjs'])
    expect(receiver.rails()).toMatchObject([{ service: 'theirs' }])
  })
})
