import { execFileSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

const TOOLS = fileURLToPath(new URL('../../.tools', import.meta.url))

/** The path of a program from conda-forge, which micromamba installs under `.tools` on first use, with any further packages. */
export function condaProgram(spec, program = spec.split('=')[0], ...more) {
  const prefix = join(TOOLS, spec.replace('=', '-'))
  const path = join(prefix, 'bin', program)
  if (!existsSync(path)) {
    execFileSync('micromamba', [
      'create',
      '--yes',
      '--quiet',
      '--prefix',
      prefix,
      '--override-channels',
      '--channel',
      'conda-forge',
      spec,
      ...more,
    ])
  }
  return path
}
