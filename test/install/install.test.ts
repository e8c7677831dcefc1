import { existsSync, mkdtempSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { build } from 'esbuild'
import { expect, test } from 'vitest'
import { examplesIn, listBrokenLinks, recipe } from '../support/examples.ts'
import { follow, GUIDES } from '../support/guides.ts'
import { REGISTER, ROOT } from '../support/process.ts'
import { startProvider } from '../support/provider.ts'
import { emptyApp, manifest, outside, succeed, tarball } from './app.ts'

const BODY = `startTelemetry()
  guardTransport({ send() {} }, createRails({}))
  const rails = createRails({ input: [patternRail({ name: 'words', patterns: { banned: 'FORBIDDEN' } })] })
  const init = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{"messages":[{"role":"user","content":"FORBIDDEN"}]}' }
  withConversation('c1', () => createHandler(rails)(new Request('http://localhost/v1/checks', init)))`
const IMPORTS = {
  railtrace: 'createRails, patternRail, withConversation',
  'railtrace/mcp': 'guardTransport',
  'railtrace/node': 'startTelemetry',
  'railtrace/server': 'createHandler',
}
const program = (load) => [...Object.entries(IMPORTS).map(load), BODY].join('\n')

test.each([
  [20, 2, 'the tarball', tarball],
  [20, 2, 'a git URL', `git+${pathToFileURL(ROOT)}`],
  [22, 2, 'the tarball', tarball],
  [24, 2, 'the tarball', tarball],
])(
  'Node %i gets SDK %i from %s, and runs the demo, every format, the README and the guides',
  async (major, sdk, _, source) => {
    const app = emptyApp(major)
    await app.npm('install', source)
    expect(
      await app.run('node', [
        '--print',
        "process.version + ' ' + require('./node_modules/@opentelemetry/sdk-trace/package.json').version",
      ]),
    ).toMatch(new RegExp(`^v${major}\\.\\S+ ${sdk}\\.`))
    expect(
      Object.keys(manifest.peerDependenciesMeta).filter((peer) =>
        existsSync(join(app.cwd, 'node_modules', peer)),
      ),
    ).toEqual([])
    expect(listBrokenLinks(join(app.cwd, 'node_modules/railtrace'))).toEqual([])
    expect(await app.run('npx', ['--no', 'railtrace', 'demo'])).toMatch(
      /plain fetch.*Write to \[EMAIL\] for a label.*BLOCKED by injection/s,
    )

    app.write(
      'app.mjs',
      program(([from, names]) => `import { ${names} } from '${from}'`),
    )
    app.write(
      'app.cjs',
      program(([from, names]) => `const { ${names} } = require('${from}')`),
    )
    const bundle = join(mkdtempSync(join(outside, 'bundle-')), 'bundle.cjs')
    await build({
      entryPoints: [join(app.cwd, 'app.mjs')],
      outfile: bundle,
      bundle: true,
      platform: 'node',
      logLevel: 'error',
    })
    for (const main of ['app.mjs', 'app.cjs', bundle]) {
      expect(await app.run('node', [main])).toMatch(/^conversation c1\n {2}BLOCKED by words/)
    }

    const guardrails = `@openai/guardrails@${manifest.devDependencies['@openai/guardrails']}`
    await app.npm('install', 'openai', guardrails)
    for (const { name, code } of examplesIn('README.md')) app.write(name, code)
    app.write('chat.mjs', recipe('chat.mjs', 'README.md'))
    const env = { OPENAI_BASE_URL: (await startProvider()).url, OPENAI_API_KEY: 'none' }
    for (const [name, printed] of [
      ['chat.mjs', /→ input +moderation +allow.*\n +← output +moderation +allow/],
      ['app.mjs', /→ input +Contains PII +transform.*\n +← output +Secret Keys +allow/],
      ['guarded.mjs', /can't help.*BLOCKED by secrets/s],
    ])
      expect(await app.run('node', [...REGISTER, name], env)).toMatch(printed)
    const railtrace = join(app.cwd, 'node_modules/.bin/railtrace')
    for (const page of ['README.md', ...GUIDES]) await follow(page, { ...app.options(), railtrace })
  },
)

test.each([
  ['publint', ['run', '--strict', tarball], /All good/],
  ['attw', [tarball, '--profile', 'node16', '--no-definitely-typed'], /railtrace\/server/],
])('%s accepts the package', async (tool, args, printed) => {
  expect(await succeed(join(ROOT, 'node_modules/.bin', tool), args)).toMatch(printed)
})

test('the published types compile in an application, from ESM and CommonJS', async () => {
  const app = emptyApp(20)
  await app.npm('install', tarball, '@types/node@20')
  const source = `import { allow, createRails, type Rail } from 'railtrace'
    import { startTelemetry } from 'railtrace/node'
    import { createHandler } from 'railtrace/server'
    const rail: Rail = { name: 'any', check: () => allow() }
    startTelemetry({ captureContent: true })
    createHandler(createRails({ input: [rail] }))
    // @ts-expect-error: a rail needs a check
    createRails({ input: [{ name: 'none' }] })`
  for (const name of ['app.mts', 'app.cts']) app.write(name, source)
  const flags = ['--noEmit', '--strict', '--module', 'nodenext', '--types', 'node']
  expect(await app.run(join(ROOT, 'node_modules/.bin/tsc'), [...flags, 'app.mts', 'app.cts'])).toBe(
    '',
  )
})
