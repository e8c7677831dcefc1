// `railtrace report` on a million spans under a 256 MB heap, beside a process that only parses the lines.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { writeSampleDay } from '../support/sample-day.mjs'
import { interleave, report } from './measure.mjs'

const CLI = fileURLToPath(new URL('../../dist/cli.mjs', import.meta.url))
const PARSE = `const input = require('node:fs').createReadStream(process.argv[1], { highWaterMark: 2 ** 20 })
  require('node:readline').createInterface({ input }).on('line', JSON.parse)`

const folder = mkdtempSync(join(tmpdir(), 'railtrace-bench-'))
const file = join(folder, 'traces.jsonl')
const run = (...args) =>
  execFileSync(process.execPath, ['--max-old-space-size=256', ...args], {
    encoding: 'utf8',
    maxBuffer: 2 ** 28,
  })
try {
  writeSampleDay(file, 1_000_000)
  let summary
  const contenders = {
    'only parsing': () => run('--eval', PARSE, file),
    report: () => (summary = run(CLI, 'report', '--from', file)),
    'report --by': () => run(CLI, 'report', '--from', file, '--by', 'model'),
    list: () => run(CLI, 'list', '--from', file, '--json'),
    'report --html': () =>
      run(CLI, 'report', '--from', file, '--html', join(folder, 'report.html')),
  }
  const results = await interleave(contenders, { rounds: 3, warmUp: 0 })
  assert.match(summary, /^1\d{5} round trips/)
  console.log(`Report: a million spans, ${summary.split(',')[0]}`)
  for (const { name, ms, ratio } of results)
    report(
      name,
      `${(ms / 1000).toFixed(1)} s`,
      ratio,
      name === 'only parsing' ? {} : { atMost: name.endsWith('html') ? 2.5 : 1.5 },
    )
} finally {
  rmSync(folder, { recursive: true })
}
