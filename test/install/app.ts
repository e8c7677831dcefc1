import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { expect, inject } from 'vitest'
import { condaProgram } from '../support/conda.mjs'
import { ROOT, startProgram } from '../support/process.ts'

export const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'))
export const outside = inject('outside')
export const tarball = join(outside, `railtrace-${manifest.version}.tgz`)

/** npm needs the machine's settings, but not the ones that `npm run` adds for this package. */
const OWN =
  /^(?:OTEL_|OPENAI_|npm_(?!config_)|npm_config_(?:local_prefix|prefix|user_agent)|NODE$|NODE_ENV|INIT_CWD)/
const NPM_ENV = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !OWN.test(name))),
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_prefer_offline: 'true',
}

/** No library may look for a cloud, or report to its vendor. */
const OFFLINE = {
  OTEL_NODE_RESOURCE_DETECTORS: 'env,host',
  NEXT_TELEMETRY_DISABLED: '1',
  MASTRA_TELEMETRY_DISABLED: '1',
  AWS_EC2_METADATA_DISABLED: 'true',
  OPENAI_AGENTS_DISABLE_TRACING: '1',
}

export async function succeed(command, args, options) {
  const { code, stdout, stderr } = await startProgram(command, args, options).exited
  expect(code, `${command} ${args.join(' ')}\n${stdout}${stderr}`).toBe(0)
  return stdout + stderr
}

/** An empty application outside the checkout, under one version of Node. */
export function emptyApp(major) {
  const cwd = mkdtempSync(join(outside, 'app-'))
  const PATH = dirname(condaProgram(`nodejs=${major}`, 'node')) + delimiter + process.env.PATH
  const options = (env) => ({ cwd, env: { PATH, ...OFFLINE, ...env } })
  function write(name, text) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true })
    writeFileSync(join(cwd, name), text)
  }
  write('package.json', '{ "private": true }')
  return {
    cwd,
    options,
    write,
    npm: (...args) => succeed('npm', args, { cwd, env: { ...NPM_ENV, PATH } }),
    run: (command, args, env) => succeed(command, args, options(env)),
    start: (command, args, env) => startProgram(command, args, options(env)),
  }
}
