import { expect, test } from 'vitest'
import { runNode } from '../support/process.ts'

test.each([
  ["['email']", false],
  ['undefined', true],
])('with the entities %s, the library of phone numbers is loaded: %s', async (entities, loads) => {
  const script = `const { piiRail } = require('railtrace')
    const hook = 'export const resolve = (name, from, next) => (/phone/.test(name) && process._rawDebug(name), next(name, from))'
    require('node:module').register('data:text/javascript,' + hook)
    piiRail({ entities: ${entities} }).check({ text: 'hi' })`
  expect((await runNode(['--eval', script])).stderr.includes('libphonenumber')).toBe(loads)
})

test('railtrace/fetch loads no SDK and no client', async () => {
  const script = "require('railtrace/fetch'); console.log(Object.keys(require.cache).join(' '))"
  const { stdout } = await runNode(['--eval', script])
  expect([
    stdout.includes('fetch.cjs'),
    /node_modules\/\S*(?:sdk|openai|undici|hono)/.test(stdout),
  ]).toEqual([true, false])
})
