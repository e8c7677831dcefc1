import { execFileSync } from 'node:child_process'
import { mkdtempSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { condaProgram } from '../support/conda.mjs'

/** Packs the build and fetches each Node once, before the test files start side by side. */
export default function setUp({ provide }) {
  const outside = mkdtempSync(join(tmpdir(), 'railtrace-install-'))
  execFileSync('npm', ['pack', '--ignore-scripts', '--silent', '--pack-destination', outside])
  for (const major of [20, 22, 24]) condaProgram(`nodejs=${major}`, 'node')
  provide('outside', outside)
  return () => rm(outside, { recursive: true })
}
