import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { copyFileSync, existsSync, mkdirSync, readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'

export const CACHE = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'railtrace')
const MANIFEST = new URL('../../collector/builder.yaml', import.meta.url)

/** Builds the Collector once for each manifest, in the user's cache. That takes minutes. */
export function buildCollector() {
  const manifest = readFileSync(MANIFEST, 'utf8')
  const hash = createHash('sha256').update(manifest).digest('hex').slice(0, 16)
  const cwd = join(CACHE, `collector-${hash}`)
  const program = join(cwd, 'otelcol-railtrace/otelcol-railtrace')
  if (!existsSync(program)) {
    mkdirSync(cwd, { recursive: true })
    copyFileSync(MANIFEST, join(cwd, 'builder.yaml'))
    execFileSync('go', /go (run .*)/.exec(manifest)[1].split(' '), { cwd, stdio: 'pipe' })
  }
  return program
}
