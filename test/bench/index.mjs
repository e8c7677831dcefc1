// npm run bench [name]. Each comparison has its own process, since an SDK cannot be taken back.
import { execFileSync } from 'node:child_process'
import { cpus } from 'node:os'
import { fileURLToPath } from 'node:url'
import { condaProgram } from '../support/conda.mjs'

const BENCHES = [
  'check async',
  'check sync',
  'check list',
  'check metrics',
  'check unsampled',
  'check no-sdk',
  'generate async',
  'generate sync',
  'detectors',
  'tools',
  'scaling',
  'conversation',
  'client',
  'fetch',
  'mcp',
  'server whole',
  'server streamed',
  'store',
  'report',
  'commands',
  'start-up',
]

/** It is no devDependency, since an install from a git URL would fetch it and run its scripts. */
function installPortkey() {
  const prefix = fileURLToPath(new URL('../../.tools/portkey', import.meta.url))
  const flags = ['--prefix', prefix, '--ignore-scripts', '--no-audit', '--silent']
  execFileSync('npm', ['install', ...flags, '@portkey-ai/gateway@1.15.2'], { stdio: 'inherit' })
}

console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0].model}`)
// This one runs only when it is named, and needs to find Go and npm.
if (process.argv[2] === 'clickhouse') await import('./clickhouse.mjs')
for (const bench of BENCHES.filter((name) => name.startsWith(process.argv[2] ?? ''))) {
  const [file, ...args] = bench.split(' ')
  if (bench === 'server whole') installPortkey()
  if (bench === 'store') condaProgram('valkey-server=9.1')
  // An empty environment, so that no key or OTEL_ variable changes what is measured, or where it goes.
  execFileSync(
    process.execPath,
    ['--expose-gc', fileURLToPath(new URL(`${file}.mjs`, import.meta.url)), ...args],
    { stdio: 'inherit', env: {} },
  )
}
