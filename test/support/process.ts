import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished, vi } from 'vitest'

export const ROOT = fileURLToPath(new URL('../..', import.meta.url))
export const CLI = join(ROOT, 'dist/cli.mjs')
export const REGISTER = ['--import', 'railtrace/register']

/** A child gets none of the developer's keys or endpoints, so no test can reach a vendor. */
const BASE_ENV = { PATH: process.env.PATH, HOME: process.env.HOME }

export function startProgram(command, args, { env, cwd = ROOT } = {}) {
  const child = spawn(command, args, {
    cwd,
    env: { ...BASE_ENV, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  })
  const output = { stdout: '', stderr: '' }
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text
    })
  }
  return {
    child,
    output,
    exited: once(child, 'close').then(([code, signal]) => ({ code, signal, ...output })),
    /** Waits until the program prints `pattern`, and returns the match. */
    printed: (pattern, timeout = 30_000) =>
      vi.waitFor(
        () => {
          const all = output.stdout + output.stderr
          expect(all).toMatch(pattern)
          return all.match(pattern)
        },
        { timeout },
      ),
  }
}

/** Starts Node for one test. */
export function startNode(args, env, cwd) {
  const started = startProgram(process.execPath, args, { env, cwd })
  onTestFinished(() => void started.child.kill('SIGKILL'))
  return started
}

export const runNode = (args, env, cwd) => startNode(args, env, cwd).exited

/** Writes files for one test. They are inside the package, so `railtrace` resolves to its build. */
export function writeFiles(files) {
  mkdirSync(join(ROOT, 'test/.tmp'), { recursive: true })
  const folder = mkdtempSync(join(ROOT, 'test/.tmp/app-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text)
  return folder
}

/** The arguments that run `source` as an ES module under `railtrace/register`. */
export const registered = (source) => [
  ...REGISTER,
  join(writeFiles({ 'app.mjs': source }), 'app.mjs'),
]
