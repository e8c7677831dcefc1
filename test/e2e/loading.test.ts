import { mkdtempSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { buildSync } from 'esbuild'
import { expect, test } from 'vitest'
import { CARD } from '../support/fixtures.ts'
import { makePdf, pdfPart } from '../support/pdf.mjs'
import { runNode } from '../support/process.ts'

test.each([
  ["['email']", false],
  ['undefined', true],
])('with the entities %s, the library of phone numbers is loaded: %s', async (entities, loads) => {
  const script = `const { piiRail } = require('railtrace')
    piiRail({ entities: ${entities} })
    console.log(Object.keys(require.cache).some((path) => path.includes('libphonenumber')))`
  expect((await runNode(['--eval', script])).stdout).toBe(`${loads}\n`)
})

test('railtrace/fetch loads no SDK and no client', async () => {
  const script = "require('railtrace/fetch'); console.log(Object.keys(require.cache).join(' '))"
  const { stdout } = await runNode(['--eval', script])
  expect([
    stdout.includes('fetch.cjs'),
    /node_modules\/\S*(?:sdk|openai|undici|hono)/.test(stdout),
  ]).toEqual([true, false])
})

test.each([
  ['as CommonJS', (script) => ['--eval', script]],
  ['in a bundle, which has no file for a thread', bundle],
])('a PDF is read %s', async (_, toArguments) => {
  const script = `const { createRails, piiRail } = require('railtrace')
    const messages = [{ role: 'user', content: [${JSON.stringify(pdfPart(makePdf([CARD])))}] }]
    createRails({ input: [piiRail()] }).check({ messages }).then(({ status }) => console.log(status))`
  expect(await runNode(toArguments(script))).toMatchObject({ stdout: 'blocked\n', stderr: '' })
})

function bundle(contents) {
  const outfile = join(mkdtempSync(join(tmpdir(), 'railtrace-')), 'app.cjs')
  buildSync({
    stdin: { contents, resolveDir: process.cwd() },
    bundle: true,
    platform: 'node',
    outfile,
  })
  return [outfile]
}
