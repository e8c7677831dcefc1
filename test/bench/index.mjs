// npm run bench [name]. Each comparison has its own process, since an SDK cannot be taken back.
import { execFileSync } from 'node:child_process'
import { cpus } from 'node:os'
import { fileURLToPath } from 'node:url'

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
  'scaling',
  'client',
  'fetch',
  'server',
  'report',
  'start-up',
]

console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0].model}`)
for (const bench of BENCHES.filter((name) => name.startsWith(process.argv[2] ?? ''))) {
  const [file, ...args] = bench.split(' ')
  // An empty environment, so that no key or OTEL_ variable changes what is measured, or where it goes.
  execFileSync(
    process.execPath,
    ['--expose-gc', fileURLToPath(new URL(`${file}.mjs`, import.meta.url)), ...args],
    { stdio: 'inherit', env: {} },
  )
}
